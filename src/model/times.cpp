#include "model/times.hpp"

#include <fmt/core.h>

#include <cmath>

namespace gsyn {

void resolve_time(Params& params, const std::string& time_key, const std::string& steps_key, double dt, Index least,
                  Index most) {
  if (!params.has(time_key)) return;
  if (params.given(steps_key) && !params.value(steps_key).overrides)
    params.fail(time_key, fmt::format("give this key or {}, not both", steps_key));
  const auto steps_of = [&](const Value& time) {
    if (!time.number()) params.reject(time_key, time);
    const double exact = *time.number() / dt;
    const double steps = std::round(exact);
    if (exact < 0 || steps < static_cast<double>(least) || steps > static_cast<double>(most)) {
      params.fail(time_key, fmt::format("found {}, which is {:g} steps of {}; expected {} to {} steps", time.text,
                                        exact, dt, least, most));
    }
    if (std::abs(exact - steps) > 1e-3)
      params.warn(time_key,
                  fmt::format("{} {} is rounded to {:.12g}, a whole number of steps", time_key, time.text, steps * dt));
    return Value::scalar(std::to_string(static_cast<Index>(steps)), time.location);
  };
  // The command line's steps go before the file's time.
  if (!params.given(steps_key)) {
    Value steps = params.value(time_key);
    for (Value& item : steps.items) item = steps_of(item);
    params.resolve(steps_key, steps.is(Value::Kind::list) ? steps : steps_of(steps));
  }
  params.forget(time_key);
}

}  // namespace gsyn
