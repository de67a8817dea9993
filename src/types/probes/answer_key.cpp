#include "types/probes/answer_key.hpp"

#include <fmt/core.h>

#include <cmath>

#include "core/text.hpp"
#include "files/formats/npy_reader.hpp"

namespace gsyn {
namespace {

// Labels pass through float32, which holds every whole number up to here.
constexpr Index most_classes = Index{1} << 24;

void check_labels(const std::filesystem::path& path, Index classes) {
  NpyReader(path).for_each_value([&](Index sample, float label) {
    if (label >= 0 && label < static_cast<float>(classes) && label == std::floor(label)) return;
    throw InputError(fmt::format("{} has the label {} for sample {}, expected a whole number from 0 to {}",
                                 quote(path.string()), label, sample, classes - 1));
  });
}

void refuse_ambiguous(const Params& params, const AmbiguousOrder* order, std::string_view pairing, const Layer& input) {
  if (order == nullptr) return;
  params.fail("labels", fmt::format("{} of {} by position, but {}; give that layer order: numbers or order: bytes",
                                    pairing, quote(input.name), order->example));
}

AnswerKey key_from_file(Params& params, const Layer& input, Index classes) {
  const Source& source = *input.dynamics.source;
  const std::filesystem::path path = params.file("labels");
  const std::vector<Index> found = params.about("labels", [&] { return NpyReader(path).shape(); });
  const Index samples = source.stream.stored;
  if (source.is_fed())
    params.fail("labels", "they are for an input with a source, and the samples of a fed one have no numbers");
  if (found != std::vector{samples} && found != std::vector<Index>{samples, 1}) {
    params.fail("labels", fmt::format("{} has shape {}, expected [{}]: one class number for each sample",
                                      quote(path.string()), format_list(found), samples));
  }
  params.check_later("labels", [path, classes] { check_labels(path, classes); });
  refuse_ambiguous(params, source.ambiguous_order.get(), "they pair with the samples", input);
  // They are read at once, so that a later change to the file does no harm.
  return {[path, samples]() -> AnswerKey::LabelOf {
    const auto labels = std::make_shared<std::vector<float>>(samples);
    NpyReader(path).read_rows(0, samples, labels->data());
    return [labels](Index sample) { return static_cast<Index>((*labels)[sample]); };
  }};
}

AnswerKey key_from_input(const Params& params, const Layer& input, Index classes) {
  const std::shared_ptr<const Labels> labels = input.dynamics.source->labels;
  if (!labels) {
    params.fail(
        "labels",
        fmt::format("this key is missing; expected a .npy file, since the input {} brings no labels, as an events "
                    "layer does from class folders or an HDF5 file, and an images layer with labels_from",
                    quote(input.name)));
  }
  refuse_ambiguous(params, labels->ambiguous_order ? &*labels->ambiguous_order : nullptr,
                   "neurons pair with the class folders", input);
  if (const Index highest = std::ranges::max(labels->of_sample); highest >= classes) {
    params.fail("layer", fmt::format("found {} neurons, which count from 0, and the input {} has the class {}{}",
                                     classes, quote(input.name), highest,
                                     labels->names.empty() ? "" : ", " + quote(labels->names[highest])));
  }
  return {[labels]() -> AnswerKey::LabelOf { return [labels](Index sample) { return labels->of_sample[sample]; }; },
          labels->names};
}

}  // namespace

AnswerKey read_answer_key(Params& params, const Layer& input, Index classes) {
  if (classes > most_classes) {
    params.fail("layer", fmt::format("found {} neurons, expected at most {} classes", classes, most_classes));
  }
  return params.has("labels") ? key_from_file(params, input, classes) : key_from_input(params, input, classes);
}

}  // namespace gsyn
