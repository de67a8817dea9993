#pragma once

// A model as a function of whole sequences, with its gradient, for a framework that has the loss and the optimiser.

#include "gsyn/embed.hpp"

namespace gsyn::embed {

/// A connection and a key that takes an array, such as "weights", or a layer and a parameter of its neurons.
struct FunctionArray {
  std::string part;
  std::string key;
  /// For a layer's: 1, its features or its neurons.
  std::int64_t count = 0;
  bool has_gradient = false;
};

struct FunctionInput {
  std::string layer;  ///< an input without a source, whose `fed_steps` are those of a sequence
  bool has_gradient = false;
};

/// A layer whose activity is multiplied by a mask of the host's, whose values are 0 and 1 / (1 − share).
struct FunctionDropout {
  std::string layer;
  double share = 0;
  bool by_step = false;  ///< or else the first step's mask lasts
};

struct FunctionOptions {
  Device device = Device::cpu;  ///< a GPU is the current CUDA device
  int threads = 0;              ///< on the CPU; 0 for OpenMP's choice
  std::vector<FunctionInput> inputs{};
  std::vector<std::string> outputs{};
  std::vector<FunctionArray> arrays{};  ///< the others keep the values of the params
  std::vector<FunctionDropout> dropout{};
  /// The batch normalisations that take the statistics of the batch and all its steps. A `mean` or `variance` of
  /// theirs among the arrays is written instead of read.
  std::vector<std::string> batch_statistics{};
};

/// The memory of a FunctionArray: floats without gaps, in PyTorch's order.
struct HostArray {
  /// A batch normalisation by stored statistics, which is folded into the weights or the bias before it.
  struct Folded {
    std::optional<ConstTensorView> scale;
    std::optional<ConstTensorView> shift;
    ConstTensorView mean;
    ConstTensorView variance;
    double epsilon = 0;
  };

  std::optional<TensorView> values;  ///< zeros if absent
  std::optional<Folded> folded{};
};

/// A sequence is [steps, batch, …shape] of float32 on the function's device, with any strides. Each call queues its
/// work in the order of `stream`, a cudaStream_t, and does not wait for it. It serves one thread at a time.
class Function {
 public:
  Function(const Params& params, const FunctionOptions& options);
  Function(Function&& other) noexcept;
  Function& operator=(Function&& other) noexcept;
  ~Function();

  /// One for each of the options' arrays. Every later `forward` reads them anew.
  void bind(const std::vector<HostArray>& arrays);
  /// From the states' start values. The masks of dropout follow the inputs.
  void forward(const std::vector<ConstTensorView>& inputs, const std::vector<TensorView>& outputs, void* stream,
               bool tracks_statistics = true);
  /// Once for the latest `forward`. An absent gradient of an output is zero. It writes the gradients of the inputs that
  /// have one, and those of such arrays one after another.
  void backward(const std::vector<std::optional<ConstTensorView>>& of_outputs, const std::vector<TensorView>& of_inputs,
                const TensorView& of_arrays, void* stream);

  const std::vector<std::string>& warnings() const;

 private:
  class Compiled;
  Compiled& compiled() const;

  std::unique_ptr<Compiled> compiled_;
};

}  // namespace gsyn::embed
