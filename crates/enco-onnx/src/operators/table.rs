//! Every operator that has a conversion.

use nncc_core::Op;
use nncc_core::op::{BinaryKind, Indexing, PoolKind, ReduceKind, Unary};

use super::Conversion::{self, Any, Items, Many, One};
use super::activation::*;
use super::attention::*;
use super::bits::*;
use super::blockwise::*;
use super::constant::*;
use super::control::*;
use super::conv::*;
use super::einsum::*;
use super::elementwise::*;
use super::fused::*;
use super::ggml::*;
use super::grouped::*;
use super::index::*;
use super::integer::*;
use super::linear::*;
use super::loss::*;
use super::ml::*;
use super::movement::*;
use super::normalize::*;
use super::pool::*;
use super::qlinear::*;
use super::quantize::*;
use super::random::*;
use super::recurrent::*;
use super::reduce::*;
use super::resize::*;
use super::sample::*;
use super::search::*;
use super::sequence::*;
use super::signal::*;
use super::transformer::*;
use crate::expr::Expr;

/// The slope with which a swish is closest to GELU.
const QUICK_GELU_ALPHA: f32 = 1.702;

pub(super) const OPERATORS: &[(&str, Conversion)] = &[
    ("Abs", One(|node| unary(node, Unary::Abs))),
    ("Acos", One(|node| unary(node, Unary::Acos))),
    ("Acosh", One(|node| unary(node, Unary::Acosh))),
    ("Add", One(|node| binary(node, BinaryKind::Add))),
    ("Affine", One(activation)),
    ("AffineGrid", One(affine_grid)),
    ("And", One(|node| binary(node, BinaryKind::And))),
    ("ArgMax", One(|node| arg_best(node, ReduceKind::ArgMax))),
    ("ArgMin", One(|node| arg_best(node, ReduceKind::ArgMin))),
    ("Asin", One(|node| unary(node, Unary::Asin))),
    ("Asinh", One(|node| unary(node, Unary::Asinh))),
    ("Atan", One(|node| unary(node, Unary::Atan))),
    ("Atanh", One(|node| unary(node, Unary::Atanh))),
    ("Attention", Many(attention)),
    ("AveragePool", One(|node| pool(node, average(node)?))),
    ("BatchNormalization", One(batch_norm)),
    ("Bernoulli", One(bernoulli)),
    ("BitCast", One(bit_cast)),
    ("BitShift", One(bit_shift)),
    ("BitwiseAnd", One(|node| binary(node, BinaryKind::And))),
    ("BitwiseNot", One(|node| unary(node, Unary::Not))),
    ("BitwiseOr", One(|node| binary(node, BinaryKind::Or))),
    ("BitwiseXor", One(|node| binary(node, BinaryKind::Xor))),
    (
        "BlackmanWindow",
        One(|node| cosine_window(node, &[0.42, -0.5, 0.08])),
    ),
    ("Cast", One(cast)),
    ("CastLike", One(cast_like)),
    ("CausalConvWithState", Many(causal_conv)),
    ("Ceil", One(|node| unary(node, Unary::Ceil))),
    ("Celu", One(activation)),
    ("CenterCropPad", One(center_crop_pad)),
    ("Clip", One(clip)),
    ("Col2Im", One(col2im)),
    ("Compress", One(compress)),
    (
        "Concat",
        One(|node| Ok(node.input(0)?.concat(node.need("axis")?, &node.rest(1)?))),
    ),
    ("ConcatFromSequence", One(concat_from_sequence)),
    ("Constant", One(constant)),
    ("ConstantOfShape", One(constant_of_shape)),
    ("Conv", One(conv)),
    ("ConvInteger", One(conv_integer)),
    ("ConvTranspose", One(conv_transpose)),
    ("Cos", One(|node| unary(node, Unary::Cos))),
    ("Cosh", One(|node| unary(node, Unary::Cosh))),
    ("Crop", One(crop)),
    ("CumProd", One(|node| cumulate(node, BinaryKind::Mul))),
    ("CumSum", One(|node| cumulate(node, BinaryKind::Add))),
    ("DFT", One(dft)),
    ("DeformConv", One(deform_conv)),
    ("DepthToSpace", One(depth_to_space)),
    ("DequantizeLinear", One(dequantize_linear)),
    ("DequantizePacked", One(dequantize_packed)),
    ("Det", One(det)),
    ("Div", One(|node| binary(node, BinaryKind::Div))),
    ("Dropout", Many(dropout)),
    (
        "DynamicQuantizeLinear",
        Many(|node| Ok(dynamic(node.input(0)?).into())),
    ),
    ("Einsum", One(einsum)),
    ("Elu", One(activation)),
    ("Equal", One(|node| binary(node, BinaryKind::Equal))),
    ("Erf", One(|node| unary(node, Unary::Erf))),
    ("Exp", One(|node| unary(node, Unary::Exp))),
    (
        "Expand",
        One(|node| node.first().map(|[x, lengths]| x.broadcast(lengths))),
    ),
    ("Expm1", One(|node| unary(node, Unary::Expm1))),
    ("EyeLike", One(eye_like)),
    (
        "Flatten",
        One(|node| Ok(node.input(0)?.matrix(node.axis(1)?))),
    ),
    ("Floor", One(|node| unary(node, Unary::Floor))),
    ("GRU", Many(|node| recurrent(node, Cell::Gru))),
    (
        "Gather",
        One(|node| Ok(node.input(0)?.gather(node.axis(0)?, node.input(1)?))),
    ),
    (
        "GatherElements",
        One(|node| {
            Ok(node
                .input(0)?
                .gather_elements(node.axis(0)?, node.input(1)?))
        }),
    ),
    ("GatherND", One(gather_nd)),
    ("GeGLU", One(|node| Ok(gelu(node)? * node.input(1)?))),
    ("Gelu", One(gelu)),
    ("Gemm", One(gemm)),
    (
        "GlobalAveragePool",
        One(|node| pool(node, whole(PoolKind::Average))),
    ),
    ("GlobalLpPool", One(global_lp_pool)),
    (
        "GlobalMaxPool",
        One(|node| pool(node, whole(PoolKind::Max))),
    ),
    (
        "Greater",
        One(|node| node.first().map(|[a, b]| a.greater(b))),
    ),
    (
        "GreaterOrEqual",
        One(|node| node.first().map(|[a, b]| a.at_least(b))),
    ),
    ("GridSample", One(grid_sample)),
    ("GroupNormalization", One(group_norm)),
    ("GroupedMatMul", One(grouped_matmul)),
    ("HammingWindow", One(hamming_window)),
    ("HannWindow", One(|node| cosine_window(node, &[0.5, -0.5]))),
    ("HardSigmoid", One(activation)),
    ("HardSwish", One(activation)),
    ("Hardmax", One(hardmax)),
    ("Identity", Any(identity)),
    ("If", Items(branch)),
    ("ImageScaler", One(image_scaler)),
    ("InstanceNormalization", One(instance_norm)),
    ("IsInf", One(is_inf)),
    ("IsNaN", One(|node| node.first().map(|[x]| x.differs(x)))),
    ("LRN", One(lrn)),
    ("LSTM", Many(|node| recurrent(node, Cell::Lstm))),
    ("LayerNormalization", Many(|node| layer_norm(node, false))),
    ("LeakyRelu", One(activation)),
    ("Less", One(|node| binary(node, BinaryKind::Less))),
    (
        "LessOrEqual",
        One(|node| binary(node, BinaryKind::LessEqual)),
    ),
    ("LinearAttention", Many(linear_attention)),
    ("Log", One(|node| unary(node, Unary::Log))),
    ("Log1p", One(|node| unary(node, Unary::Log1p))),
    (
        "LogCumSumExp",
        One(|node| cumulate(node, BinaryKind::LogAddExp)),
    ),
    ("LogSoftmax", One(|node| softmax(node, true))),
    ("Loop", Items(repeat)),
    ("LpNormalization", One(lp_norm)),
    ("LpPool", One(lp_pool)),
    ("MatMul", One(matmul)),
    ("MatMulInteger", One(matmul_integer)),
    ("Max", One(|node| variadic(node, BinaryKind::Max))),
    ("MaxPool", Many(max_pool)),
    ("MaxUnpool", One(max_unpool)),
    (
        "Mean",
        One(|node| Ok(variadic(node, BinaryKind::Add)? / node.input_count() as i64)),
    ),
    ("MeanVarianceNormalization", One(mean_variance_norm)),
    ("MelWeightMatrix", One(mel_weight_matrix)),
    ("Min", One(|node| variadic(node, BinaryKind::Min))),
    (
        "Mish",
        One(|node| node.first().map(|[x]| x * x.unary(Unary::Softplus).tanh())),
    ),
    ("Mod", One(modulo)),
    ("Mul", One(|node| binary(node, BinaryKind::Mul))),
    ("Multinomial", One(multinomial)),
    ("Neg", One(|node| unary(node, Unary::Neg))),
    (
        "NegativeLogLikelihoodLoss",
        One(|node| negative_log_likelihood(node, node.input(0)?)),
    ),
    ("NonMaxSuppression", One(non_max_suppression)),
    ("NonZero", One(non_zero)),
    ("Not", One(|node| unary(node, Unary::Not))),
    ("OneHot", One(one_hot)),
    ("Optional", Any(optional)),
    ("OptionalGetElement", Any(identity)),
    ("OptionalHasElement", One(has_element)),
    ("Or", One(|node| binary(node, BinaryKind::Or))),
    ("PRelu", One(|node| binary(node, BinaryKind::Prelu))),
    ("Pack", One(pack)),
    ("Pad", One(pad)),
    ("ParametricSoftplus", One(activation)),
    ("Pow", One(pow)),
    ("QLinearConv", One(qlinear_conv)),
    ("QLinearMatMul", One(qlinear_matmul)),
    ("QuantizeLinear", One(quantize_linear)),
    ("RMSNormalization", Many(|node| layer_norm(node, true))),
    ("RNN", Many(|node| recurrent(node, Cell::Rnn))),
    ("RandomNormal", One(random_normal)),
    ("RandomNormalLike", One(random_normal)),
    ("RandomUniform", One(random_uniform)),
    ("RandomUniformLike", One(random_uniform)),
    ("Range", One(range)),
    ("Reciprocal", One(|node| unary(node, Unary::Reciprocal))),
    ("ReduceL1", One(|node| sum_of(node, Expr::abs))),
    ("ReduceL2", One(reduce_l2)),
    ("ReduceLogSum", One(reduce_log_sum)),
    ("ReduceLogSumExp", One(reduce_log_sum_exp)),
    ("ReduceMax", One(|node| reduce(node, ReduceKind::Max))),
    (
        "ReduceMean",
        One(|node| reduce(node, ReduceKind::MeanOrZero)),
    ),
    ("ReduceMin", One(|node| reduce(node, ReduceKind::Min))),
    ("ReduceProd", One(|node| reduce(node, ReduceKind::Product))),
    ("ReduceSum", One(|node| reduce(node, ReduceKind::Sum))),
    ("ReduceSumSquare", One(|node| sum_of(node, |x| x * x))),
    ("Relu", One(activation)),
    ("Reshape", One(reshape)),
    ("Resize", One(resize)),
    ("ReverseSequence", One(reverse_sequence)),
    ("RoiAlign", One(roi_align)),
    ("RotaryEmbedding", One(rotary_embedding)),
    ("Round", One(|node| unary(node, Unary::Round))),
    ("STFT", One(stft)),
    (
        "Scale",
        One(|node| Ok(node.input(0)?.scaled(node.get_or("scale", 1.0)?))),
    ),
    ("ScaledTanh", One(activation)),
    ("Scan", Many(scan)),
    ("Scatter", One(scatter_elements)),
    ("ScatterElements", One(scatter_elements)),
    (
        "ScatterND",
        One(|node| scatter(node, Indexing::Coordinates { batch: 0 })),
    ),
    ("Selu", One(selu)),
    ("SequenceAt", One(sequence_at)),
    ("SequenceConstruct", Any(sequence_construct)),
    ("SequenceEmpty", Any(sequence_empty)),
    ("SequenceErase", Any(sequence_erase)),
    ("SequenceInsert", Any(sequence_insert)),
    ("SequenceLength", One(sequence_length)),
    ("Shape", One(shape)),
    ("Shrink", One(shrink)),
    ("Sigmoid", One(activation)),
    ("Sign", One(|node| unary(node, Unary::Sign))),
    (
        "SimplifiedLayerNormalization",
        Many(|node| layer_norm(node, true)),
    ),
    ("Sin", One(|node| unary(node, Unary::Sin))),
    ("Sinh", One(|node| unary(node, Unary::Sinh))),
    ("Size", One(|node| node.input(0).map(Expr::count))),
    ("Slice", One(slice)),
    ("Softmax", One(|node| softmax(node, false))),
    ("SoftmaxCrossEntropyLoss", Many(softmax_cross_entropy)),
    ("Softplus", One(activation)),
    ("Softsign", One(activation)),
    ("SpaceToDepth", One(space_to_depth)),
    ("Split", Many(split)),
    ("SplitToSequence", Any(split_to_sequence)),
    ("Sqrt", One(|node| unary(node, Unary::Sqrt))),
    ("Squeeze", One(squeeze)),
    ("Sub", One(|node| binary(node, BinaryKind::Sub))),
    ("Sum", One(|node| variadic(node, BinaryKind::Add))),
    ("SwiGLU", One(|node| Ok(swish(node, 1.0)? * node.input(1)?))),
    ("Swish", One(|node| swish(node, 1.0))),
    ("Tan", One(|node| unary(node, Unary::Tan))),
    ("Tanh", One(activation)),
    ("TensorScatter", One(tensor_scatter)),
    ("ThresholdedRelu", One(activation)),
    (
        "Tile",
        One(|node| {
            node.first()
                .map(|[x, repeats]| x.apply(Op::Tile, &[repeats]))
        }),
    ),
    ("TopK", Many(top_k)),
    ("Transpose", One(transpose)),
    ("Trilu", One(trilu)),
    ("Unique", Many(unique)),
    ("Unpack", One(unpack)),
    ("Unsqueeze", One(unsqueeze)),
    ("Upsample", One(upsample)),
    (
        "Where",
        One(|node| {
            node.first()
                .map(|[condition, a, b]| a.only_if(condition, b))
        }),
    ),
    ("Xor", One(|node| binary(node, BinaryKind::Xor))),
    (
        "ai.onnx.ml.ArrayFeatureExtractor",
        One(array_feature_extractor),
    ),
    ("ai.onnx.ml.Binarizer", One(binarizer)),
    ("ai.onnx.ml.FeatureVectorizer", One(feature_vectorizer)),
    ("ai.onnx.ml.Imputer", One(imputer)),
    ("ai.onnx.ml.LabelEncoder", One(label_encoder)),
    ("ai.onnx.ml.LinearClassifier", Items(linear_classifier)),
    ("ai.onnx.ml.LinearRegressor", One(linear_regressor)),
    ("ai.onnx.ml.Normalizer", One(normalizer)),
    ("ai.onnx.ml.OneHotEncoder", One(one_hot_encoder)),
    ("ai.onnx.ml.SVMClassifier", Items(svm_classifier)),
    ("ai.onnx.ml.SVMRegressor", One(svm_regressor)),
    ("ai.onnx.ml.Scaler", One(scaler)),
    ("ai.onnx.ml.TreeEnsemble", One(tree_ensemble)),
    ("ai.onnx.ml.TreeEnsembleClassifier", Items(tree_classifier)),
    ("ai.onnx.ml.TreeEnsembleRegressor", One(tree_regressor)),
    ("ai.onnx.ml.ZipMap", Any(zip_map)),
    ("com.microsoft.Attention", Many(fused_attention)),
    (
        "com.microsoft.BiasGelu",
        One(|node| biased(node, Unary::Gelu)),
    ),
    ("com.microsoft.DequantizeLinear", One(dequantize_linear)),
    (
        "com.microsoft.DynamicQuantizeLSTM",
        Many(|node| recurrent(node, Cell::QuantisedLstm)),
    ),
    (
        "com.microsoft.DynamicQuantizeMatMul",
        One(dynamic_quantize_matmul),
    ),
    (
        "com.microsoft.EmbedLayerNormalization",
        Many(embed_layer_norm),
    ),
    (
        "com.microsoft.FastGelu",
        One(|node| biased(node, Unary::GeluTanh)),
    ),
    ("com.microsoft.FusedConv", One(fused_conv)),
    ("com.microsoft.FusedGemm", One(fused_gemm)),
    ("com.microsoft.FusedMatMul", One(fused_matmul)),
    (
        "com.microsoft.GatherBlockQuantized",
        One(gather_block_quantized),
    ),
    ("com.microsoft.Gelu", One(gelu)),
    ("com.microsoft.GridSample", One(grid_sample)),
    (
        "com.microsoft.GroupQueryAttention",
        Many(group_query_attention),
    ),
    (
        "com.microsoft.MatMulIntegerToFloat",
        One(matmul_integer_to_float),
    ),
    ("com.microsoft.MatMulNBits", One(matmul_n_bits)),
    (
        "com.microsoft.MultiHeadAttention",
        Many(multi_head_attention),
    ),
    ("com.microsoft.QAttention", Many(quantised_attention)),
    ("com.microsoft.QGemm", One(qgemm)),
    ("com.microsoft.QLinearAdd", One(qlinear_add)),
    (
        "com.microsoft.QLinearAveragePool",
        One(qlinear_average_pool),
    ),
    ("com.microsoft.QLinearConcat", One(qlinear_concat)),
    (
        "com.microsoft.QLinearGlobalAveragePool",
        One(qlinear_global_average_pool),
    ),
    (
        "com.microsoft.QLinearLeakyRelu",
        One(|node| qlinear_activation(node, "LeakyRelu")),
    ),
    ("com.microsoft.QLinearMul", One(qlinear_mul)),
    (
        "com.microsoft.QLinearSigmoid",
        One(|node| qlinear_activation(node, "Sigmoid")),
    ),
    ("com.microsoft.QLinearSoftmax", One(qlinear_softmax)),
    ("com.microsoft.QLinearWhere", One(qlinear_where)),
    ("com.microsoft.QuantizeLinear", One(quantize_linear)),
    (
        "com.microsoft.QuickGelu",
        One(|node| swish(node, QUICK_GELU_ALPHA)),
    ),
    ("com.microsoft.RotaryEmbedding", One(fused_rotary_embedding)),
    (
        "com.microsoft.SkipLayerNormalization",
        Many(|node| skip_layer_norm(node, false)),
    ),
    (
        "com.microsoft.SkipSimplifiedLayerNormalization",
        Many(|node| skip_layer_norm(node, true)),
    ),
];
