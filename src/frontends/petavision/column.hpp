#pragma once

// What the parts of the translator share: one run's groups, and the params that are made of them.

#include <deque>
#include <map>

#include "compute/ops/patch_geometry.hpp"
#include "files/params/mapping.hpp"
#include "frontends/petavision/saved_column.hpp"
#include "frontends/petavision/settings.hpp"

namespace gsyn::pv {

using MakeArray = std::function<std::vector<float>()>;

/// Applies `change` to each value.
MakeArray mapped(MakeArray make, std::function<double(double)> change);

/// Weights as [arbor, patch, entry].
struct Patches {
  MakeArray make;
  std::string file{};  ///< that they come from, if any
};

/// One of the runs of a sweep. Without a sweep all is empty.
struct SweptRun {
  std::string array_suffix;
  std::string folder;                ///< for its files, within those that the runs share
  std::set<std::string> swept_keys;  ///< of the HyPerCol
};

/// The steps on which something happens. Step n is at the time n · dt.
struct Beat {
  Index period = 1;  ///< 0 where it happens once
  Index step = 0;    ///< one of them

  static Beat of(Index period, Index step) { return {period, period > 0 ? floor_mod(step, period) : step}; }
  bool at_zero() const { return step == 0; }
  bool never_in_a_run() const { return period == 0 && step < 1; }
  /// Sets `every` and `at`.
  void write(Mapping& keys) const;
  bool operator==(const Beat&) const = default;
};

/// A layer.
struct Sheet {
  const Settings& keys;
  std::string name = keys.name();
  Index number = 0;  ///< in the file
  Index ny = 0;      ///< 0 until its shape is known
  Index nx = 1;
  Index nf = 1;
  Index own_phase = 0;
  Index phase = 0;  ///< in gsyn
  bool mirrors = false;
  double border = 0;
  std::array<Index, 2> halo{};  ///< along y and x
  Sheet* original = nullptr;    ///< of a layer that looks into another
  bool v_is_read = false;
  bool has_margin = false;  ///< whether it is an input whose halo gsyn fills from the source

  bool is(std::initializer_list<std::string_view> types) const { return std::ranges::count(types, keys.type()) > 0; }
  bool is_input() const { return is({"ImageLayer", "PvpLayer", "PvpListLayer"}); }
  bool is_label() const { return is({"FilenameParsingLayer", "FilenameParsingGroundTruthLayer"}); }
  /// Whether it moves through the items of an input, which is then its original.
  bool follows_input() const { return is_label() || is({"InputRegionLayer"}); }
  /// Whether it spreads its original's activity over other features.
  bool recodes() const { return is({"BinningLayer", "BackgroundLayer"}); }
  bool is_formula() const {
    return recodes() || is({"GaussianNoiseLayer", "FirmThresholdCostLayer", "DependentFirmThresholdCostLayer"});
  }
  bool is_view() const { return is({"CloneVLayer", "GapLayer", "SigmoidLayer", "RescaleLayer"}); }
  bool is_sparse_code() const { return is({"HyPerLCALayer", "MomentumLCALayer", "ISTALayer"}); }
  bool has_halo() const { return halo != std::array<Index, 2>{}; }
  bool has_plain_border() const { return !mirrors && border == 0 && !has_margin; }
  std::vector<Index> shape() const { return {ny, nx, nf}; }
};

/// A connection.
struct Link {
  const Settings& keys;
  Sheet* pre = nullptr;  ///< null until it is surveyed
  Sheet* post = nullptr;
  Link* root = nullptr;    ///< the one whose weights or pooling it uses, which may be itself
  Link* source = nullptr;  ///< the root with which its weights start, which for a CopyConn is not its own
  bool turned = false;     ///< whether it runs its root backwards

  PatchGeometry geometry{};  ///< from its own pre layer
  Index arbors = 1;
  std::vector<Index> delays{};
  PatchOrder::Kind kind = PatchOrder::Kind::patches;  ///< of a root
  std::vector<Link*> group{};                         ///< of the head of a normaliser, with itself
  Link* head = nullptr;                               ///< whose normaliser it has

  const std::string& name() const { return keys.name(); }
  bool is(std::initializer_list<std::string_view> types) const { return std::ranges::count(types, keys.type()) > 0; }
  bool has_weights() const { return root != nullptr && !root->is({"PoolingConn"}); }
  /// How many steps old the activity is that it delivers, without its delay.
  Index lag() const { return pre->own_phase < post->own_phase ? 0 : 1; }
};

struct Column {
  using NamedArray = std::pair<std::string, std::vector<float>>;

  Column(const Settings& own, SweptRun swept, std::shared_ptr<NamedArray> latest)
      : keys(own), run(std::move(swept)), latest_array(std::move(latest)) {}

  const Settings& keys;
  SweptRun run;
  std::shared_ptr<NamedArray> latest_array;
  Index batch = 1;
  double dt = 1;
  std::uint64_t seed = 0;
  Index shuffle_seed = 0;  ///< of the first shuffled input
  Index last_phase = 0;
  std::deque<Sheet> sheets;
  std::deque<Link> links;
  std::vector<const Settings*> probe_groups;
  std::map<std::string, Sheet*> sheet_names;
  std::map<std::string, Link*> link_names;
  std::set<std::string> refused_names;
  std::map<std::string, Index> mentions;  ///< how many settings have each text
  std::optional<SavedColumn> saved;
  std::set<const Settings*> restored;  ///< the groups that start from that checkpoint

  Mapping layers{keys.location()};
  Mapping connections{keys.location()};
  Mapping probes{keys.location()};

  /// The surveyed layer that a key names.
  Sheet& sheet(const Settings& group, std::string_view key) const;
  /// Fails unless the time is a whole number of steps.
  Index steps_of(const Settings& group, std::string_view key, double time) const;
  /// Gives 0 where the item never changes.
  Index display_steps(const Settings& input) const;
  /// When the group's trigger fires, or nothing if it has none.
  std::optional<Beat> trigger_of(const Settings& group, Index depth = 0) const;
  /// An array that takes the place of NAME.npy. A run makes it several times over, so the latest is kept.
  Value array(const std::string& name, std::vector<Index> shape, MakeArray make, const std::string& source = "") const;
  /// Starts a connection whose activity is `age` steps old, for each of its weight sets.
  static Mapping connection(const SourceLocation& location, const std::string& type, const Sheet& pre,
                            const Sheet& post, std::vector<Index> ages);
  /// Adds a probe for the group's writeStep, unless it writes nothing.
  void write_pvp(const Settings& group, const std::string& name, Mapping probe);

  template <class Named>
  Named& find(const std::map<std::string, Named*>& all, const Settings& group, std::string_view key,
              const char* what) const {
    const std::string name = group.text(key);
    if (const auto found = all.find(name); found != all.end()) return *found->second;
    std::vector<std::string> names;
    names.reserve(all.size());
    for (const auto& named : all) names.push_back(named.first);
    missing(group, key, what, names);
  }

 private:
  [[noreturn]] void missing(const Settings& group, std::string_view key, const char* what,
                            const std::vector<std::string>& names) const;
};

/// Runs the work on one group. A fault ends only that.
template <class Work>
void attempt(const Settings& group, const Work& work) {
  try {
    work();
  } catch (const Abandoned&) {  // NOLINT(bugprone-empty-catch): it is among the findings
  } catch (const InputError& error) {
    group.refuse({}, error.what());
  }
}

/// A path of the file, which is relative to the working directory.
std::string path_in(const Settings& group, std::string_view key);
/// Absolute, and without dots or a slash at its end.
std::filesystem::path plain_folder(const std::string& path);
std::filesystem::path output_path(const Settings& column);

}  // namespace gsyn::pv
