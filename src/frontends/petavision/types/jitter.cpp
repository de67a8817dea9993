#include "frontends/petavision/types/jitter.hpp"

#include "model/schedule.hpp"

namespace gsyn {

Key Jitter::key() {
  return Key::custom(
             "jitter",
             "Shifts each item at random by up to `shift_y` and `shift_x` cells either way, and then flips the item as "
             "`flip_y` and `flip_x` say: `never`, at `random`, or on `alternate` draws. Each batch element draws anew "
             "for each period of `every` steps. Layers with the same `seed` get the same draws.",
             "{every: N, shift_y: N, shift_x: N, flip_y: never, flip_x: random or alternate, seed: N}")
      .optional("none");
}

Jitter Jitter::of(const Params& layer, std::uint64_t seed) {
  const std::vector<std::string> names{"never", "random", "alternate"};
  Keys keys{Key::integer("every", "", 1, most_steps).fallback("1"),
            Key::integer("seed", "", 0, std::numeric_limits<Index>::max()).fallback("0")};
  for (const std::string axis : {"y", "x"}) {
    keys.push_back(Key::integer("shift_" + axis, "", 0, 1 << 20).fallback("0"));
    keys.push_back(Key::choice("flip_" + axis, "", names).fallback("never"));
  }
  const Params own(layer.has("jitter") ? layer.value("jitter") : Value::map(), keys, layer.subject() + ": jitter",
                   layer.location("jitter"), layer.scope());
  const auto flip = [&](const char* key) { return static_cast<Flip>(own.lookup(key, "choice", Names(names))); };
  return {{seed, "jitter/" + std::to_string(own.integer("seed"))},
          own.integer("every"),
          {own.integer("shift_y"), own.integer("shift_x")},
          {flip("flip_y"), flip("flip_x")}};
}

Jitter::Draw Jitter::at(Index step, Index element) const {
  const Index number = (step + 1) / period;
  const RandomWords words = random.words(number, element, 0);
  Draw draw;
  for (const int axis : {0, 1}) {
    draw.shift[axis] = Index{words[axis]} % (2 * reach[axis] + 1) - reach[axis];
    draw.flips[axis] = flips[axis] != Flip::never && (flips[axis] == Flip::random ? words[2 + axis] : number) % 2 == 0;
  }
  return draw;
}

}  // namespace gsyn
