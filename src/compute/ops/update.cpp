#include "compute/ops/update.hpp"

#include "compute/ops/traits.hpp"

namespace gsyn {

Update Update::within(const Surroundings& surroundings) const {
  equations::Knowledge known{surroundings.silent_channels, {}, surroundings.private_zero_states};
  for (const Coefficient& each : coefficients)
    known.coefficients.push_back(each.is_structural ? std::optional(each.value) : std::nullopt);
  Update made = *this;
  made.sites.restarts = surroundings.restarts;
  made.special = std::make_shared<const equations::Step>(specialise(*general, std::move(known)));
  return made;
}

void Update::describe(OpTraits& traits) const {
  traits.equations = general;
  traits.update = *this;
  traits.within = [own = *this](const Surroundings& surroundings) { return own.within(surroundings); };
  traits.on_tile = [own = *this](const TileNumbers& numbers) {
    Update moved = own;
    moved.sites.numbers = numbers;
    return moved;
  };
}

}  // namespace gsyn
