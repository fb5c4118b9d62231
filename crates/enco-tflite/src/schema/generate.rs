//! The macros that turn the schema into code.

/// For each table, a view of it in a file with a method for each field.
macro_rules! readers {
    ($($(#[$doc:meta])* $reader:ident {
        $($(#[$field_doc:meta])* $position:literal $field:ident: $ty:ty $(= $default:expr)?),* $(,)?
    })*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy)]
        pub(crate) struct $reader<'a>(pub(crate) planus::table_reader::Table<'a>);

        impl<'a> $reader<'a> {
            const NAME: &'static str = $crate::schema::field::table_name(stringify!($reader));

            $(readers!(@field $(#[$field_doc])* $position $field: $ty $(= $default)?);)*
        }

        impl $crate::schema::field::Readable for $reader<'static> {
            type Ref<'a> = $reader<'a>;
        }

        impl $crate::schema::field::Listed for $reader<'static> {
            type Item<'a> = planus::Result<$reader<'a>>;
        }

        impl<'a> planus::TableRead<'a> for $reader<'a> {
            fn from_buffer(
                buffer: planus::SliceWithStartOffset<'a>,
                offset: usize,
            ) -> Result<Self, planus::errors::ErrorKind> {
                planus::table_reader::Table::from_buffer(buffer, offset).map(Self)
            }
        }

        // Planus declares this method `unsafe`, though its body is safe code.
        #[allow(unsafe_code)]
        impl<'a> planus::VectorReadInner<'a> for $reader<'a> {
            type Error = planus::Error;
            const STRIDE: usize = size_of::<u32>();

            unsafe fn from_buffer(
                buffer: planus::SliceWithStartOffset<'a>,
                offset: usize,
            ) -> planus::Result<Self> {
                $crate::schema::field::listed(buffer, offset, Self::NAME)
            }
        }
    )*};
    (@field $(#[$doc:meta])* $position:literal $field:ident: $ty:ty = $default:expr) => {
        $(#[$doc])*
        pub(crate) fn $field(&self) -> planus::Result<$ty> {
            Ok(self.0.access($position, Self::NAME, stringify!($field))?.unwrap_or($default))
        }
    };
    (@field $(#[$doc:meta])* $position:literal $field:ident: $ty:ty) => {
        $(#[$doc])*
        pub(crate) fn $field(
            &self,
        ) -> planus::Result<Option<<$ty as $crate::schema::field::Readable>::Ref<'a>>> {
            self.0.access($position, Self::NAME, stringify!($field))
        }
    };
}

/// Readers of option tables.
macro_rules! options {
    ($($(#[$doc:meta])* $reader:ident [$($tag:literal),*] $(in $union:ident)? { $($fields:tt)* })*) => {$(
        readers!($(#[$doc])* $reader { $($fields)* });

        impl<'a> $crate::options::Options<'a> for $reader<'a> {
            const TAGS: &'static [u8] = &[$($tag),*];
            $(const TAG_FIELD: usize = $union;)?
        }
    )*};
}

/// For each table a reader, and a struct that can be changed and written.
macro_rules! tables {
    ($($(#[$doc:meta])* $table:ident, $reader:ident {
        $($(#[$field_doc:meta])* $position:literal $field:ident: $ty:ty $(= $default:expr)?,)*
    })*) => {$(
        readers!($reader { $($position $field: $ty $(= $default)?),* });

        $(#[$doc])*
        #[derive(Clone, Debug, PartialEq)]
        #[allow(missing_docs)]
        pub struct $table {
            $($(#[$field_doc])* pub $field: $ty,)*
            /// The fields that the schema does not declare.
            pub others: field::Fields,
        }

        impl Default for $table {
            fn default() -> Self {
                Self {
                    $($field: tables!(@default $ty $(= $default)?),)*
                    others: field::Fields::default(),
                }
            }
        }

        impl field::Readable for $table {
            type Ref<'a> = $reader<'a>;
        }

        impl field::Listed for $table {
            type Item<'a> = planus::Result<$reader<'a>>;
        }

        impl field::Table for $table {
            fn read<'a>(file: &$crate::file::File<'a>, reader: $reader<'a>) -> $crate::error::Result<Self> {
                Ok(Self {
                    $($field: tables!(@read file, reader.$field()? $(, $default)?),)*
                    others: field::Fields::read(reader.0, &[$($position),*])?,
                })
            }

            fn fields(&self) -> field::Fields {
                let mut fields = self.others.clone();
                $(tables!(@write fields, $position, self.$field $(, $default)?);)*
                fields
            }
        }

        impl field::Owned for Vec<$table> {
            fn own<'a>(file: &$crate::file::File<'a>, vector: Option<Self::Ref<'a>>) -> $crate::error::Result<Self> {
                let readers = file.tables(vector)?.into_iter();
                readers.map(|reader| field::Table::read(file, reader)).collect()
            }

            fn field(&self) -> Option<field::Field> {
                Some(field::Field::Tables(self.iter().map(field::Table::fields).collect()))
            }
        }
    )*};
    (@default $ty:ty = $default:expr) => { $default };
    (@default $ty:ty) => { <$ty>::default() };
    (@read $file:ident, $value:expr, $default:expr) => { $value };
    (@read $file:ident, $value:expr) => { field::Owned::own($file, $value)? };
    (@write $fields:ident, $position:literal, $value:expr, $default:expr) => {
        if $value.ne(&$default) {
            $fields.insert($position, field::Field::scalar($value));
        }
    };
    (@write $fields:ident, $position:literal, $value:expr) => {
        if let Some(field) = field::Owned::field(&$value) {
            $fields.insert($position, field);
        }
    };
}
