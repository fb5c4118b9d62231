//! The tables of operators' options, each with its tags in the union. Fields that repeat what the
//! tensors say, such as the type that a cast gives, are left out.
//!
//! - `padding`: 0 SAME, 1 VALID
//! - `activation`: 0 none, 1 RELU, 2 RELU_N1_TO_1, 3 RELU6, 4 TANH, 5 SIGN_BIT

use crate::fields::SECOND_UNION;

options! {
    ConvOptionsRef [1] {
        0 padding: i8 = 0,
        1 stride_width: i32 = 0,
        2 stride_height: i32 = 0,
        3 activation: i8 = 0,
        4 dilation_width: i32 = 1,
        5 dilation_height: i32 = 1,
        6 sum_type: i8 = 0,
    }
    DepthwiseOptionsRef [2] {
        0 padding: i8 = 0,
        1 stride_width: i32 = 0,
        2 stride_height: i32 = 0,
        4 activation: i8 = 0,
        5 dilation_width: i32 = 1,
        6 dilation_height: i32 = 1,
    }
    TransposeConvOptionsRef [49] {
        0 padding: i8 = 0,
        1 stride_width: i32 = 0,
        2 stride_height: i32 = 0,
        3 activation: i8 = 0,
        4 sum_type: i8 = 0,
    }
    PoolOptionsRef [5] {
        0 padding: i8 = 0,
        1 stride_width: i32 = 0,
        2 stride_height: i32 = 0,
        3 width: i32 = 0,
        4 height: i32 = 0,
        5 activation: i8 = 0,
    }
    FullyConnectedOptionsRef [8] {
        0 activation: i8 = 0,
        /// 0 row-major, 1 shuffled into tiles for one ARM kernel.
        1 weights_format: i8 = 0,
        2 keep_dims: bool = false,
        3 asymmetric_inputs: bool = false,
        /// The type that 16-bit inputs are summed in, or 0 if the bias alone tells.
        4 sum_type: i8 = 0,
        /// Names a scheme of quantisation that overrules the tensors' own.
        5 quant_spec: Vec<u8>,
    }
    BatchMatMulOptionsRef [101] {
        0 transpose_a: bool = false,
        1 transpose_b: bool = false,
        2 asymmetric_inputs: bool = false,
    }
    /// ADD, SUB, MUL, DIV and L2_NORMALIZATION.
    ActivationOptionsRef [11, 12, 21, 28, 29] { 0 activation: i8 = 0 }
    LeakyReluOptionsRef [75] { 0 alpha: f32 = 0.0 }
    GeluOptionsRef [116] { 0 approximate: bool = false }
    SoftmaxOptionsRef [9] { 0 beta: f32 = 0.0 }
    ReducerOptionsRef [27] { 0 keep_dims: bool = false }
    CumsumOptionsRef [102] { 0 exclusive: bool = false, 1 reverse: bool = false }
    LocalResponseOptionsRef [13] {
        0 radius: i32 = 0,
        1 bias: f32 = 0.0,
        2 alpha: f32 = 0.0,
        3 beta: f32 = 0.0,
    }
    ResizeBilinearOptionsRef [15] {
        2 align_corners: bool = false,
        3 half_pixel_centers: bool = false,
    }
    ResizeNearestOptionsRef [74] {
        0 align_corners: bool = false,
        1 half_pixel_centers: bool = false,
    }
    ConcatenationOptionsRef [10] { 0 axis: i32 = 0, 1 activation: i8 = 0 }
    ReshapeOptionsRef [17] { 0 new_shape: Vec<i32> }
    SqueezeOptionsRef [30] { 0 axes: Vec<i32> }
    /// PACK and UNPACK.
    PackOptionsRef [59, 64] { 1 axis: i32 = 0 }
    /// SPACE_TO_DEPTH and DEPTH_TO_SPACE.
    BlockOptionsRef [19, 94] { 0 block_size: i32 = 0 }
    /// 0 leaves the border element out of the reflection, 1 repeats it.
    MirrorPadOptionsRef [77] { 0 mode: i8 = 0 }
    GatherOptionsRef [23] { 0 axis: i32 = 0, 1 batch_dims: i32 = 0 }
    OneHotOptionsRef [61] { 0 axis: i32 = 0 }
    StridedSliceOptionsRef [32] {
        0 begin_mask: i32 = 0,
        1 end_mask: i32 = 0,
        2 ellipsis_mask: i32 = 0,
        3 new_axis_mask: i32 = 0,
        4 shrink_axis_mask: i32 = 0,
        /// The ends count from the beginnings.
        5 offset: bool = false,
    }
    SvdfOptionsRef [6] {
        0 rank: i32 = 0,
        1 activation: i8 = 0,
        2 asymmetric_inputs: bool = false,
    }
    LstmOptionsRef [14] {
        0 activation: i8 = 0,
        1 cell_clip: f32 = 0.0,
        2 projection_clip: f32 = 0.0,
        /// 0 with a tensor for each gate, 1 with the gates' weights joined.
        3 kernel: i8 = 0,
        4 asymmetric_inputs: bool = false,
    }
    SequenceLstmOptionsRef [71] {
        0 activation: i8 = 0,
        1 cell_clip: f32 = 0.0,
        2 projection_clip: f32 = 0.0,
        3 time_major: bool = false,
        4 asymmetric_inputs: bool = false,
        5 diagonal_recurrence: bool = false,
    }
    IfOptionsRef [92] { 0 then_subgraph: i32 = 0, 1 else_subgraph: i32 = 0 }
    WhileOptionsRef [93] { 0 condition_subgraph: i32 = 0, 1 body_subgraph: i32 = 0 }
    CallOnceOptionsRef [103] { 0 subgraph: i32 = 0 }
    VarHandleOptionsRef [111] { 0 container: Vec<u8>, 1 name: Vec<u8> }
    /// Circle only.
    InstanceNormOptionsRef [254] { 0 epsilon: f32 = 0.0, 1 activation: i8 = 0 }
    RmsNormOptionsRef [250] { 0 epsilon: f32 = 0.0 }
    /// ADD and SUB.
    SumOptionsRef [11, 28] { 1 powers_of_two: bool = true }
    RnnOptionsRef [7] { 0 activation: i8 = 0, 1 asymmetric_inputs: bool = false }
    SequenceRnnOptionsRef [31] {
        0 time_major: bool = false,
        1 activation: i8 = 0,
        2 asymmetric_inputs: bool = false,
    }
    FakeQuantOptionsRef [58] {
        0 min: f32 = 0.0,
        1 max: f32 = 0.0,
        2 bits: i32 = 0,
        3 narrow_range: bool = false,
    }
    BidirectionalLstmOptionsRef [69] {
        0 activation: i8 = 0,
        1 cell_clip: f32 = 0.0,
        2 projection_clip: f32 = 0.0,
        3 merge_outputs: bool = false,
        4 time_major: bool = true,
        5 asymmetric_inputs: bool = false,
    }
    ReverseSequenceOptionsRef [87] { 0 sequence_axis: i32 = 0, 1 batch_axis: i32 = 0 }
    Conv3dOptionsRef [106] {
        0 padding: i8 = 0,
        1 stride_depth: i32 = 0,
        2 stride_width: i32 = 0,
        3 stride_height: i32 = 0,
        4 activation: i8 = 0,
        5 dilation_depth: i32 = 1,
        6 dilation_width: i32 = 1,
        7 dilation_height: i32 = 1,
    }
    /// STABLEHLO_SCATTER. Its other fields are promises about the indices, which allow shortcuts.
    ScatterSlicesOptionsRef [7] in SECOND_UNION {
        1 window_axes: Vec<i64>,
        2 dropped_axes: Vec<i64>,
        3 indexed_axes: Vec<i64>,
        4 vector_axis: i64 = 0,
        6 body: i32 = 0,
    }
    /// STABLEHLO_GATHER, likewise.
    GatherSlicesOptionsRef [16] in SECOND_UNION {
        0 window_axes: Vec<i64>,
        1 dropped_axes: Vec<i64>,
        2 indexed_axes: Vec<i64>,
        3 vector_axis: i64 = 0,
        4 sizes: Vec<i64>,
    }
    /// STABLEHLO_PAD.
    InterleavingPadOptionsRef [10] in SECOND_UNION {
        0 before: Vec<i64>,
        1 after: Vec<i64>,
        2 between: Vec<i64>,
    }
    ReduceWindowOptionsRef [13] in SECOND_UNION {
        0 sizes: Vec<i64>,
        1 strides: Vec<i64>,
        2 input_dilations: Vec<i64>,
        3 dilations: Vec<i64>,
        4 padding: Vec<i64>,
        5 body: i32 = 0,
    }
    CompositeOptionsRef [21] in SECOND_UNION { 1 decomposition: i32 = 0 }
}
