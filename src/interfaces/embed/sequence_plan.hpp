#pragma once

#include <list>

#include "interfaces/embed/named_arrays.hpp"
#include "interfaces/embed/sequence_arrays.hpp"
#include "interfaces/embed/sequence_call.hpp"

namespace gsyn::embed {

/// A simulation's model as the command would run it on a file of sequences, with the simulation's present weights.
class SequencePlan {
 public:
  /// The arguments but `form` are the simulation's, and must outlast it.
  SequencePlan(SequenceCall::Form form, const Job& job, Stepper& main, NamedArrays& arrays);

  /// Whether it can take such a call.
  bool suits(const SequenceCall::Form& form);
  /// Gives nothing if `poll` stops it.
  std::vector<Values> run(const SequenceCall& call, const Runner::Poll& poll);

 private:
  Value params();
  void add_sources(Value& layers);
  void add_trained_parameters(Value& layers);
  void prepare(Model& model);
  void keep_learned_weights();

  SequenceCall::Form form_;
  Stepper& main_;
  NamedArrays& arrays_;
  const Model& described_;
  Index version_;
  bool has_trained_parameters_ = false;
  bool needs_weights_ = false;
  std::list<SequenceSource> sources_;
  std::vector<SequenceTarget> targets_;
  Group alone_;
  std::optional<Job> job_;
  std::optional<Stepper> stepper_;
};

}  // namespace gsyn::embed
