#include "frontends/petavision/types/item_order.hpp"

#include "model/samples.hpp"

namespace gsyn {
namespace {

struct Walked {
  Index position;
  Index wraps;  // the rounds so far in which it passed the end
};

Walked walk_items(const ItemOrder& order, Index round, Index element) {
  const Index first = order.first[element];
  const Index advance = order.advance[element];
  if (order.returns_to_first) {
    const Index period = ceil_div(order.items - first, advance);
    return {first + round % period * advance, round / period};
  }
  const Index reach = first + round % order.items * (advance % order.items);
  return {reach % order.items, advance >= order.items ? round : round / order.items * advance + reach / order.items};
}

}  // namespace

std::vector<Index> ItemOrder::places(Index round, Range elements) const {
  std::vector<Index> found(elements.size());
  for (Index i = 0; i < elements.size(); ++i) found[i] = walk_items(*this, round, elements.begin + i).position;
  return found;
}

std::vector<Index> ItemOrder::shown(Index round, Range elements) const {
  std::vector<Index> found = places(round, elements);
  if (!shuffle) return found;
  // The sum changes in just those rounds in which any element wraps, so it can name the permutation.
  Index draw = 0;
  for (Index element = 0; element < std::ssize(first); ++element)
    draw = (draw + walk_items(*this, round, element).wraps) % (Index{1} << 48);
  for (Index& item : found) item = shuffled(item, items, *shuffle, draw);
  return found;
}

}  // namespace gsyn
