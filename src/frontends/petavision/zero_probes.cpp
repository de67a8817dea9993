// Such a probe is a StatsProbe too, whose lines are translated with the others'.

#include "frontends/petavision/parts.hpp"

namespace gsyn::pv {

void translate_zero_probes(Column& column) {
  for (const Settings* group : column.probe_groups) {
    const Settings& keys = *group;
    if (keys.type() != zero_probe_type) continue;
    attempt(keys, [&] {
      keys.choice("buffer", {"Activity", "A"}, "A");
      const Beat beat = column.trigger_of(keys).value_or(Beat{});
      Mapping probe(keys.location());
      probe.set("type", "require_zero")
          .set("layer", column.sheet(keys, target_key(keys)).name)
          .set_unless("level", keys.number("nnzThreshold", 0), 0)
          .set_unless("step_zero", beat.at_zero(), false);
      // PetaVision ends with a failure even without exitOnFailure.
      if (!keys.flag("exitOnFailure", true) || !keys.flag("immediateExitOnFailure", true)) probe.set("fails", "at_end");
      beat.write(probe);
      column.probes.add(keys.name() + ".zero", probe);
    });
  }
}

}  // namespace gsyn::pv
