#pragma once

#include "runtime/engine/queues.hpp"
#include "runtime/ranks/collector.hpp"

namespace gsyn {

/// Brings a probe's frames back from every rank, and hands them to its sink on the root.
class Tap {
 public:
  Tap(const Model& model, const Observation& observation, Group& ranks)
      : model_(&model), observation_(&observation), ranks_(&ranks) {}

  /// For each watch in turn.
  void add(QueueMirror mirror);
  void open(const CreateFile& create);
  void fetch(Range steps) const {
    for (const Line& line : lines_) line.mirror.download(line.mirror.frames(steps));
  }
  /// The frames of these steps must have arrived. They are dropped unless the tap is open.
  void drain(Range steps);
  bool is_slow_to_write() const { return observation_->is_slow_to_write; }
  void fetch_initial_step() const {
    for (const Line& line : lines_) line.mirror.download({0, observation_->schedule.at_initial_step ? 1 : 0});
  }
  void drain_initial_step() {
    if (!is_open_ || !observation_->schedule.at_initial_step) return;
    pass_on(0, -1);
    attempt([this] { sink_->flush(); });
  }
  std::vector<Index*> counts() { return sink_ ? sink_->counts() : std::vector<Index*>{}; }
  ProbeResult finish() { return sink_ && !failure_ ? sink_->finish() : ProbeResult{}; }
  /// What the sink has thrown. It then gets no more frames, but the ranks stay in step.
  const std::exception_ptr& failure() const { return failure_; }

 private:
  struct Line {
    const Watch* watch;
    QueueMirror mirror;
    Collector collector;
    bool gives_figures;
    bool gives_flags;
  };

  template <class Work>
  void attempt(const Work& work) {
    try {
      if (sink_ && !failure_) work();
    } catch (...) {
      if (!failure_) failure_ = std::current_exception();
    }
  }

  std::vector<float> figures_of(const Line& line, Index number) const;
  void stream_active(const Line& line, Index number, const std::function<void(Index)>& visit) const;
  void stream(const Line& line, Index number, const SlabVisitor& visit) const;
  void pass_on(Index number, Index step);

  const Model* model_;
  const Observation* observation_;
  Group* ranks_;
  std::vector<Line> lines_;
  bool is_open_ = false;
  std::unique_ptr<Sink> sink_;
  std::exception_ptr failure_;
};

}  // namespace gsyn
