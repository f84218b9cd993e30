#include "formats/compose/einsum.h"

#include <algorithm>
#include <string>

#include "core/error.h"
#include "core/text.h"
#include "formats/compose/linear.h"
#include "formats/compose/math.h"

namespace dunnock::compose {
namespace {

constexpr std::string_view kEllipsis = "...";
/// The labels of the axes that an ellipsis stands for. They sort before letters, and are aligned at
/// their end as in broadcasting.
constexpr std::string_view kUnnamedAxes = "01234567";

/// A tensor with a label for each axis.
struct Term {
  ValueId value;
  std::string labels;
};

bool has_label(std::string_view labels, char label) { return labels.find(label) != labels.npos; }

template <typename Predicate>
std::string labels_where(std::string labels, Predicate is_kept) {
  std::erase_if(labels, [&](char label) { return !is_kept(label); });
  return labels;
}

std::string with_ellipsis_as(std::string_view text, std::string_view unnamed) {
  std::string labels(text);
  if (const size_t at = labels.find(kEllipsis); at != labels.npos)
    labels.replace(at, kEllipsis.size(), unnamed);
  return labels;
}

Term labelled(const Builder& builder, ValueId x, std::string_view text) {
  const size_t named = with_ellipsis_as(text, "").size();
  const size_t unnamed = builder.rank(x) - std::min(named, builder.rank(x));
  Term term{x, with_ellipsis_as(text, kUnnamedAxes.substr(kUnnamedAxes.size() - unnamed))};
  if (term.labels.size() != builder.rank(x))
    refuse("the term '{}' does not fit the shape {}", text, to_string(builder.shape(x)));
  return term;
}

/// With the axes in the order of `labels`, which are the term's own.
ValueId arranged(Builder& builder, const Term& term, std::string_view labels) {
  Integers order;
  for (const char label : labels) order.push_back(static_cast<int64_t>(term.labels.find(label)));
  return transpose(builder, term.value, order);
}

/// Takes the diagonal of each two axes with one label.
Term without_repeats(Builder& builder, Term term) {
  for (size_t axis = 0; axis < term.labels.size();) {
    const size_t twin = term.labels.find(term.labels[axis], axis + 1);
    if (twin == std::string::npos) {
      ++axis;
      continue;
    }
    Integers order = axes_from(0, term.labels.size());
    std::rotate(order.begin() + axis + 1, order.begin() + twin, order.begin() + twin + 1);
    const ValueId adjacent = transpose(builder, term.value, order);
    Shape shape = builder.shape(adjacent);
    const int64_t size = shape[axis];
    if (shape[axis + 1] != size) refuse("the axes '{}' differ in size", term.labels[axis]);
    shape.erase(shape.begin() + axis);
    shape[axis] = size * size;
    term.value = slice(builder, reshape(builder, adjacent, shape), axis, 0, INT64_MAX, size + 1);
    term.labels.erase(twin, 1);
  }
  return term;
}

/// Sums over the axes that are not `wanted`.
Term summed(Builder& builder, const Term& term, std::string_view wanted) {
  Integers axes;
  for (int64_t axis = 0; axis < std::ssize(term.labels); ++axis) {
    if (!has_label(wanted, term.labels[axis])) axes.push_back(axis);
  }
  return {reduce(builder, term.value, Reduction::kSum, axes, false),
          labels_where(term.labels, [&](char label) { return has_label(wanted, label); })};
}

Shape sizes_of(const Builder& builder, const Term& term, std::string_view labels) {
  Shape sizes;
  for (const char label : labels)
    sizes.push_back(builder[term.value].shape[term.labels.find(label)]);
  return sizes;
}

/// [batch..., rows, columns], with the axes of each of the last two merged.
ValueId as_matrices(Builder& builder, const Term& term, const std::string& batch,
                    const std::string& rows, const std::string& columns) {
  Shape shape = sizes_of(builder, term, batch);
  shape.push_back(element_count(sizes_of(builder, term, rows)));
  shape.push_back(element_count(sizes_of(builder, term, columns)));
  return reshape(builder, arranged(builder, term, batch + rows + columns), shape);
}

Term contracted(Builder& builder, const Term& left, const Term& right, const std::string& wanted) {
  const Term a = summed(builder, left, wanted + right.labels);
  const Term b = summed(builder, right, wanted + left.labels);
  const std::string shared = labels_where(a.labels, [&](char c) { return has_label(b.labels, c); });
  const auto is_own = [&](char label) { return !has_label(shared, label); };
  const std::string batch = labels_where(shared, [&](char c) { return has_label(wanted, c); });
  const std::string inner = labels_where(shared, [&](char c) { return !has_label(wanted, c); });
  const std::string rows = labels_where(a.labels, is_own);
  const std::string columns = labels_where(b.labels, is_own);

  const ValueId first = as_matrices(builder, a, batch, rows, inner);
  const ValueId second = as_matrices(builder, b, batch, inner, columns);
  const ValueId result =
      inner.empty() ? apply(builder, Binary::kMul, first, second) : matmul(builder, first, second);
  Shape shape = builder.shape(result);
  shape.resize(batch.size());
  for (const Shape& sizes : {sizes_of(builder, a, rows), sizes_of(builder, b, columns)})
    shape.insert(shape.end(), sizes.begin(), sizes.end());
  return {reshape(builder, result, shape), batch + rows + columns};
}

/// The labels of the result. Without an arrow they are those that stand once, in order.
std::string result_labels(std::string_view equation, size_t arrow, const std::string& all) {
  const auto is_read = [&](char label) { return has_label(all, label); };
  const std::string unnamed = labels_where(std::string(kUnnamedAxes), is_read);
  if (arrow == equation.npos) {
    std::string single = labels_where(
        all, [&](char c) { return !has_label(unnamed, c) && std::ranges::count(all, c) == 1; });
    std::ranges::sort(single);
    return unnamed + single;
  }
  std::string labels = with_ellipsis_as(equation.substr(arrow + 2), unnamed);
  for (const char label : labels) {
    if (!is_read(label) || std::ranges::count(labels, label) > 1)
      refuse("the equation '{}' is not valid", equation);
  }
  return labels;
}

}  // namespace

ValueId einsum(Builder& builder, std::string_view equation, const std::vector<ValueId>& operands) {
  constexpr size_t kLongestEquation = 1000;
  const std::string text = labels_where(std::string(equation), [](char c) { return c != ' '; });
  if (text.size() > kLongestEquation) refuse("its equation has {} letters", text.size());
  const size_t arrow = text.find("->");
  const std::vector<std::string_view> parts =
      split_at(std::string_view(text).substr(0, arrow), ',');
  if (parts.size() != operands.size())
    refuse("the equation '{}' does not fit {} inputs", text, operands.size());

  std::vector<Term> terms;
  std::string all;
  for (size_t i = 0; i < parts.size(); ++i) {
    const Term term = labelled(builder, operands[i], parts[i]);
    all += term.labels;
    terms.push_back(without_repeats(builder, term));
  }
  const std::string labels = result_labels(text, arrow, all);
  Term result = terms[0];
  for (size_t i = 1; i < terms.size(); ++i) {
    std::string wanted = labels;
    for (size_t later = i + 1; later < terms.size(); ++later) wanted += terms[later].labels;
    result = contracted(builder, result, terms[i], wanted);
  }
  return arranged(builder, summed(builder, result, labels), labels);
}

}  // namespace dunnock::compose
