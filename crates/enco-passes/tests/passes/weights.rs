//! Kernel layout conversion and global data.

use coco_ir::{Builder, Generic, KernelIndex, KernelLayout};
use enco_passes::{
    GlobalData, KernelLayoutConversion, NoEvaluator, Pipeline, ScalarNormalization,
    TransposedWeights, prepare,
};
use insta::assert_snapshot;
use nncc_core::op::Conv;
use nncc_core::{Blob, DType, Op, Tensor, TensorType, View};
use proptest::prelude::*;
use proptest::sample::select;

use crate::interpreter::Tiny;
use crate::{after, after_all, assert_unchanged, shape};

#[test]
fn scales_follow_their_axis_and_shared_filters_stay_shared() {
    let text = "
        input %x: int8(1.0, 0)[1, 4, 4, 2]
        const %w: int8(axis 3, [0.5, 0.25], [0, 0])[1, 1, 3, 2] = [1, 2, 3, 4, 5, 6]
        view %first: int8(axis 3, [0.5, 0.25], [0, 0])[1, 1, 3, 2] layout generic(3, 0, 1, 2) = %w
        view %second: int8(axis 3, [0.5, 0.25], [0, 0])[1, 1, 3, 2] layout generic(3, 0, 1, 2) = %w
        %a = Conv() %x, %first
        %b = Conv() %x, %second
    ";
    assert_snapshot!(after(KernelLayoutConversion, text), @r"
    input %x: int8(1.0, 0)[1, 4, 4, 2]
    const %first: int8(axis 0, [0.5, 0.25], [0, 0])[2, 1, 3, 1] = [1, 3, 5, 2, 4, 6]
    %a: int8(1.0, 0)[1, 4, 2, 2] = Conv() %x, %first
    %b: int8(1.0, 0)[1, 4, 2, 2] = Conv() %x, %first
    ");
}

#[test]
fn half_weights_are_cast_and_then_reordered() {
    let text = "
        input %x: float32
        const %half: float16[1, 2, 1, 2] = [1, 2, 3, 4]
        %w: float32[1, 2, 1, 2] layout nchw = Cast %half
        %y = Conv(layout: ChannelsFirst) %x, %w
        output %y
    ";
    assert_snapshot!(after_all(Pipeline::prepare(&Tiny), text), @r"
    input %x: float32
    const %w: float32[1, 1, 2, 2] = [1.0, 3.0, 2.0, 4.0]
    %y: float32 = Conv(layout: ChannelsFirst) %x, %w
    output %y
    ");
}

#[test]
fn a_computed_filter_is_transposed_at_run_time() {
    let text = "
        input %x: float32[1, 4, 4, 2]
        input %w: float32[5, 2, 3, 3] layout nchw
        %y = Conv() %x, %w @conv
    ";
    assert_snapshot!(after(KernelLayoutConversion, text), @r"
    input %x: float32[1, 4, 4, 2]
    input %w: float32[5, 2, 3, 3] layout nchw
    const %0: int64[4] = [0, 2, 3, 1]
    %w#1: float32[5, 3, 3, 2] = Transpose %w, %0 @conv
    %y: float32[1, 2, 2, 5] = Conv() %x, %w#1 @conv
    ");
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn every_order_of_axes_is_reordered_like_a_transposition(
        axes in Just([0, 1, 2, 3]).prop_shuffle(),
        dims in (select(&[0, 1, 2, 67][..]), 1..4usize, 1..3usize, select(&[1, 35][..]))
            .prop_flat_map(|dims| Just(<[usize; 4]>::from(dims)).prop_shuffle()),
        dtype in select(&[DType::I8, DType::F16, DType::F32, DType::F64][..]),
    ) {
        let ty = TensorType::new(dtype, shape(&dims));
        let bytes: Vec<u8> = (0..ty.bytes()).map(|n| (n % 251) as u8).collect();
        let layout = Generic(KernelIndex { n: axes[0], channel: axes[1], row: axes[2], column: axes[3] });
        let view = View::dense(&ty.shape).permuted(&layout.axes().to_nhwc());
        let elements: Vec<_> = bytes.chunks(dtype.size()).collect();
        let expected: Vec<u8> = view.positions().flat_map(|n| elements[n]).copied().collect();

        let mut builder = Builder::new("");
        let x = builder.input("x", dtype.into(), None)?;
        let filter = builder.constant("w", Tensor::new(ty, Blob::copy_of(&bytes)?)?);
        let filter = builder.filter(filter, layout);
        let y = builder.eval_one("", Op::Conv(Conv::default()), &[x, filter], "y", dtype.into())?;
        builder.output("y", y, None);
        let mut code = builder.finish()?;
        prepare(&mut code, &NoEvaluator)?;
        let (_, reordered) = code.data.iter().next().unwrap();
        prop_assert_eq!(reordered.shape().dims(), view.dims);
        prop_assert!(**reordered.bytes() == expected);
    }
}

#[test]
fn global_data_is_aligned_and_holds_equal_strings_once() {
    let entries = [
        ("weights", "abcde"),
        ("name", "xy"),
        ("twin", "abcde"),
        ("empty", ""),
        ("dims", "z"),
    ];
    let data = GlobalData::lay_out(
        entries.map(|(key, text)| (key, Blob::copy_of(text.as_bytes()).unwrap())),
        4,
    )
    .unwrap();
    let offsets = entries.map(|(key, _)| (key, data.offsets[key]));
    assert_snapshot!(format!("{}\n{offsets:?}", data.blob.escape_ascii()), @r#"
    abcde\x00\x00\x00xy\x00\x00z
    [("weights", 0), ("name", 8), ("twin", 0), ("empty", 12), ("dims", 12)]
    "#);
}

#[test]
fn a_product_transposes_a_shared_table_itself() {
    let text = "
        input %ids: int64 dims [n]
        const %table: float32[3, 2] = [1, 2, 3, 4, 5, 6]
        %x = Gather(Slices(axis: 0, batch: 0)) %table, %ids
        %columns = Transpose %table
        %y = MatMul() %x, %columns
        output %y
    ";
    assert_snapshot!(after(TransposedWeights, text), @r"
    input %ids: int64 dims [n]
    const %table: float32[3, 2] = [1.0, 2.0, 3.0, 4.0, 5.0, 6.0]
    %x: float32 = Gather(Slices(axis: 0, batch: 0)) %table, %ids
    %y: float32 = MatMul(transpose_b: true) %x, %table
    output %y
    ");
    assert_unchanged(
        TransposedWeights,
        &text.replace(
            "const %table: float32[3, 2] = [1, 2, 3, 4, 5, 6]",
            "input %table: float32[3, 2]",
        ),
    );
}

#[test]
fn a_single_constant_loses_only_axes_that_the_other_operand_has() {
    let text = "
        input %x: float32 dims [n, 4]
        const %narrow: float32[1, 1] = 2
        const %deep: float32[1, 1, 1] = 3
        %a = Binary(kind: Mul) %x, %narrow
        %b = Binary(kind: Mul) %x, %deep
        output %a
        output %b
    ";
    assert_snapshot!(after(ScalarNormalization, text), @r"
    input %x: float32 dims [n, 4]
    const %narrow: float32[1, 1] = 2.0
    const %deep: float32[1, 1, 1] = 3.0
    view %narrow#1: float32[] = %narrow
    %a: float32 = Binary(kind: Mul) %x, %narrow#1
    %b: float32 = Binary(kind: Mul) %x, %deep
    output %a
    output %b
    ");
}
