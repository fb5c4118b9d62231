//! A kernel's operands, by name.
//!
//! One struct lists them, and is generic over what stands for each: a [`Clause`](crate::Clause) in
//! the kernel's contract, a tensor where the kernel is selected, and a buffer when it runs.

/// A family of such structs.
pub trait Operands {
    /// The struct with an `I` for each input and an `O` for each output.
    type Of<I, O>;

    /// Nothing but the names.
    const UNIT: Self::Of<(), ()>;

    /// Converts each input and then each output, in the order in which a step lists them. Each
    /// comes with its name.
    fn map<I, O, J, P>(
        operands: Self::Of<I, O>,
        input: impl FnMut(&'static str, I) -> J,
        output: impl FnMut(&'static str, O) -> P,
    ) -> Self::Of<J, P>;
}

/// Declares a struct of inputs and, after the arrow, outputs.
macro_rules! operands {
    ($(#[$doc:meta])* $name:ident { $($input:ident),+ => $($output:ident),+ }) => {
        $(#[$doc])*
        #[derive(Clone, Copy)]
        #[allow(missing_docs)]
        pub struct $name<I = $crate::Input, O = $crate::Output> {
            $(pub $input: I,)+
            $(pub $output: O,)+
        }

        impl $crate::Operands for $name {
            type Of<I, O> = $name<I, O>;

            const UNIT: $name<(), ()> = $name { $($input: (),)+ $($output: (),)+ };

            #[inline(always)]
            fn map<I, O, J, P>(
                operands: $name<I, O>,
                mut input: impl FnMut(&'static str, I) -> J,
                mut output: impl FnMut(&'static str, O) -> P,
            ) -> $name<J, P> {
                $name {
                    $($input: input(stringify!($input), operands.$input),)+
                    $($output: output(stringify!($output), operands.$output),)+
                }
            }
        }
    };
}
pub(crate) use operands;

operands! {
    /// One input and one output.
    UnaryOperands { x => y }
}

operands! {
    /// Two inputs and one output.
    BinaryOperands { a, b => y }
}

operands! {
    /// One input, and a table to go by.
    TableOperands { x, table => y }
}

/// An output alone.
#[derive(Clone, Copy)]
#[allow(missing_docs)]
pub struct NullaryOperands<O = crate::Output> {
    pub y: O,
}

impl Operands for NullaryOperands {
    type Of<I, O> = NullaryOperands<O>;

    const UNIT: NullaryOperands<()> = NullaryOperands { y: () };

    #[inline(always)]
    fn map<I, O, J, P>(
        operands: NullaryOperands<O>,
        _: impl FnMut(&'static str, I) -> J,
        mut output: impl FnMut(&'static str, O) -> P,
    ) -> NullaryOperands<P> {
        NullaryOperands {
            y: output("y", operands.y),
        }
    }
}
