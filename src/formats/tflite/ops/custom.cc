// The custom operators of TensorFlow's detectors and of MediaPipe's segmenters.
#include <flatbuffers/flexbuffers.h>

#include <cstring>

#include "formats/compose/detection.h"
#include "formats/compose/linear.h"
#include "formats/compose/math.h"
#include "formats/compose/selection.h"
#include "formats/tflite/tflite_node.h"

namespace dunnock::tflite {
namespace {

using compose::apply;

ValueId import_transpose_conv_with_bias(TfliteNode& node) {
  // The options are the bytes of a C struct.
  struct {
    int32_t padding, stride_x, stride_y;
  } options{};
  constexpr int32_t kSamePadding = 1;
  const std::vector<uint8_t> bytes = node.custom_options();
  if (bytes.size() < sizeof(options)) refuse("its options are missing");
  std::memcpy(&options, bytes.data(), sizeof(options));

  const ImageShape image = ImageShape::of(node.shape(0));
  const ImageShape filter = ImageShape::of(node.shape(1));
  Window window{{filter.height, options.stride_y}, {filter.width, options.stride_x}};
  const auto output_size = [&](Slide& slide, int64_t size) {
    compose::expect_valid(slide);
    if (options.padding != kSamePadding) return (size - 1) * slide.stride + slide.size;
    slide.pad_to_same(size * slide.stride);
    return size * slide.stride;
  };
  const int64_t height = output_size(window.y, image.height);
  const int64_t width = output_size(window.x, image.width);
  return compose::conv_transpose(
      node.builder, {window}, {node.operand(0), node.constant(1), node.constant(2), node.encoding},
      height, width);
}

/// [4, boxes]: top, left, bottom and right, from offsets to anchors that are centres and sizes.
ValueId decoded_boxes(TfliteNode& node, const flexbuffers::Map& options) {
  Builder& builder = node.builder;
  const int64_t count = node.shape(0)[1];
  const auto pair_of = [&](size_t input, int64_t first) {
    const ValueId rows = compose::reshape(builder, node.real(input), {count, -1});
    return compose::transpose_matrices(builder, compose::slice(builder, rows, 1, first, first + 2));
  };
  const auto offsets = [&](int64_t first, const char* y, const char* x) {
    const ValueId scales =
        builder.constant(Tensor({2, 1}, std::vector{options[y].AsFloat(), options[x].AsFloat()}));
    return apply(builder, Binary::kDiv, pair_of(0, first), scales);
  };
  const ValueId anchor_sizes = pair_of(2, 2);
  const ValueId shifts =
      apply(builder, Binary::kMul, offsets(0, "y_scale", "x_scale"), anchor_sizes);
  const ValueId centres = apply(builder, Binary::kAdd, shifts, pair_of(2, 0));
  const ValueId growths = apply(builder, Unary::kExp, offsets(2, "h_scale", "w_scale"));
  const ValueId halves =
      apply(builder, Binary::kMul, growths, compose::times(builder, anchor_sizes, 0.5F));
  return compose::concat(builder,
                         {apply(builder, Binary::kSub, centres, halves),
                          apply(builder, Binary::kAdd, centres, halves)},
                         0);
}

/// [classes, boxes], without the background.
ValueId class_scores(TfliteNode& node, int64_t classes) {
  Builder& builder = node.builder;
  const Shape shape = node.shape(1);
  if (shape.size() != 3 || shape[0] != 1 || node.shape(0).size() != 3 ||
      node.shape(0)[1] != shape[1] || classes < 1 || classes > shape[2]) {
    refuse("its boxes {} and scores {} are not those of one image and {} classes",
           to_string(node.shape(0)), to_string(shape), classes);
  }
  const ValueId scores = compose::slice(builder, node.real(1), 2, -classes, INT64_MAX);
  return compose::transpose_matrices(builder, compose::squeeze(builder, scores, {0}));
}

ValueId import_detections(TfliteNode& node) {
  Builder& builder = node.builder;
  const std::vector<uint8_t> bytes = node.custom_options();
  if (!flexbuffers::VerifyBuffer(bytes.data(), bytes.size())) refuse("its options are damaged");
  const flexbuffers::Map options = flexbuffers::GetRoot(bytes).AsMap();
  const compose::Suppression suppression{options["max_detections"].AsInt32(),
                                         options["nms_score_threshold"].AsFloat(),
                                         options["nms_iou_threshold"].AsFloat()};
  const bool is_by_class = options["use_regular_nms"].AsBool();
  if (options["max_classes_per_detection"].AsInt32() != 1)
    refuse("max_classes_per_detection must be 1");
  const flexbuffers::Reference for_each_class = options["detections_per_class"];
  if (is_by_class && (for_each_class.IsNull() ? 100 : for_each_class.AsInt32()) < suppression.count)
    refuse("detections_per_class must not be below max_detections");

  const ValueId scores = class_scores(node, options["num_classes"].AsInt32());
  const ValueId boxes = decoded_boxes(node, options);
  const ValueId ranked =
      is_by_class ? scores : compose::reduce(builder, scores, Reduction::kMax, {0});
  const compose::Detections found = compose::suppress_overlaps(builder, boxes, ranked, suppression);
  const ValueId classes =
      is_by_class
          ? found.classes
          : compose::arg_extreme(builder, compose::take(builder, scores, 1, found.boxes), 0, true);
  const ValueId corners = compose::take(builder, boxes, 1, found.boxes);

  const auto or_zero = [&](ValueId x) {
    x = compose::cast(builder, x, DType::kFloat32);
    return compose::unsqueeze(builder, compose::where(builder, found.exists, x, builder.scalar(0)),
                              {0});
  };
  return node.results(
      {compose::transpose_matrices(builder, or_zero(corners)), or_zero(classes),
       or_zero(found.scores),
       compose::reduce(builder, compose::cast(builder, found.exists, DType::kFloat32),
                       Reduction::kSum, {0})});
}

}  // namespace

Importers custom_importers() {
  return {
      {"CUSTOM Convolution2DTransposeBias", import_transpose_conv_with_bias},
      {"CUSTOM TFLite_Detection_PostProcess", import_detections},
  };
}

}  // namespace dunnock::tflite
