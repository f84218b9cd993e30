#include "passes/passes.h"
#include "passes/rewriter.h"
#include "passes/traits.h"

namespace dunnock {
namespace {

bool pads_image_with_zeros(const Graph& graph, const Node* node) {
  const Pad* pad = node != nullptr ? node->as<Pad>() : nullptr;
  return pad != nullptr && pad->value == 0 && is_plain(graph, *node) &&
         pad->before[0] + pad->after[0] + pad->before[3] + pad->after[3] == 0;
}

}  // namespace

void fuse_pads(Graph& graph) {
  Rewriter::apply(graph, [&](Rewriter& rewriter, Node& node) {
    Conv* conv = node.as<Conv>();
    while (conv != nullptr && pads_image_with_zeros(graph, rewriter.writer(node.inputs[0]))) {
      const Node& source = *rewriter.writer(node.inputs[0]);
      const Pad& pad = *source.as<Pad>();
      conv->window.y.pad_before += pad.before[1];
      conv->window.y.pad_after += pad.after[1];
      conv->window.x.pad_before += pad.before[2];
      conv->window.x.pad_after += pad.after[2];
      node.inputs[0] = source.inputs[0];
    }
  });
}

}  // namespace dunnock
