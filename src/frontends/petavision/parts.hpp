#pragma once

// The steps of a translation, in their order.

#include "frontends/petavision/column.hpp"

namespace gsyn::pv {

const std::vector<std::string>& layer_types();
const std::vector<std::string>& connection_types();
const std::vector<std::string>& probe_types();
inline constexpr const char* zero_probe_type = "RequireAllZeroActivityProbe";

/// Shapes, borders and phases.
void survey_layers(Column& column);
/// Ends, geometry, halos, normalisers' groups, and the type that each connection becomes.
void survey_connections(Column& column);
/// Which groups start from initializeFromCheckpointDir.
void survey_checkpoint(Column& column);
/// It goes before the layers, since it notes which must keep their V. The probes' own layers go to `figures`.
void translate_probes(Column& column, Mapping& figures);
void translate_zero_probes(Column& column);
void translate_layers(Column& column);
void translate_connections(Column& column);
std::optional<Mapping> checkpoint_of(const Column& column);

// What those share.

/// The key by which a probe names its layer.
const char* target_key(const Settings& keys);

/// The layer whose V this one has, or null where it has none.
Sheet* potential_holder(Sheet& sheet);
/// Notes that something reads the V of the layer that the key names, and returns the layer that holds it.
Sheet& read_potential(const Column& column, const Settings& group, std::string_view key);
/// Whether gsyn's layer has a state v, or else its activity is its V.
bool keeps_potential(const Sheet& sheet);

struct Thresholds {
  double level = 0;
  double below = 0;
  double shift = 0;
  double width = 0;
  double most = 0;

  static Thresholds of(const Settings& keys);
};

/// Each sets the keys of a layer's transfer. The first returns false where that is the identity.
bool set_rate_transfer(const Settings& keys, Mapping& layer);
/// Returns false where it is no plain threshold.
bool set_code_transfer(const Settings& keys, Mapping& layer);

inline constexpr Index usual_input_seed = 123'456'789;
Index input_seed(const Settings& keys);
std::string batch_method(const Settings& keys);
void describe_input(const Column& column, const Sheet& sheet, Mapping& layer);
void describe_formula(Column& column, const Sheet& sheet, Mapping& layer);
void add_dropout(Column& column, const Sheet& sheet, Mapping& layer);
void describe_lif(const Column& column, const Sheet& sheet, Mapping& layer);
void describe_retina(const Column& column, const Sheet& sheet, Mapping& layer);
void describe_view(Column& column, const Sheet& sheet, Mapping& layer);
/// Sets `start`, unless it is `usual`.
void set_start(const Column& column, const Sheet& sheet, Mapping& layer, std::optional<double> usual = 0);

/// Each is for a group that starts from a checkpoint, and does or gives nothing for any other.
void restore_layer(const Column& column, const Sheet& sheet, Mapping& layer);
std::optional<std::vector<Index>> restored_places(const Column& column, const Sheet& sheet);
std::optional<Patches> restored_patches(const Column& column, const Link& link, const std::string& label);

/// The value at each index of an array.
using Formula = std::function<double(Index)>;
Formula gaussian_weights(const Link& link);
Formula cocircular_weights(const Link& link);
Formula weights_over_arbors(const Link& link);

/// Of a root, before any normalisation.
Patches initial_patches(const Column& column, const Link& root);
/// The array of a root's weights, as its type takes them.
Value stored_array(const Column& column, const Link& link, const std::string& name, const Patches& patches);
/// After the normalisation at the start.
Patches start_patches(const Column& column, const Link& link);
/// When a root's weights learn, or nothing if they never do.
std::optional<Beat> learning_beat(const Column& column, const Link& link);
/// The factor that momentum puts on dWMax.
double share_of_change(const Link& link);
bool normalises_changes(const Link& link);
void set_normalising(const Link& link, Mapping& connection);
void set_learning(Column& column, const Link& link, const Beat& beat, Mapping& connection);

/// Each gives the keys of the delivery, apart from its channel.
Mapping pooling(const Link& link, const Sheet& pre, const std::vector<Index>& ages, double& weighting);
Mapping unpooling(Column& column, const Link& link, const Sheet& pre, const std::vector<Index>& ages,
                  double& weighting);
/// Adds the connection that fills the link's index layer, if it has one that anything reads.
void add_winners(Column& column, const Link& link);

}  // namespace gsyn::pv
