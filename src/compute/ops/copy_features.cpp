#include "compute/ops/copy_features.hpp"

#include "compute/ops/kernel_table.hpp"
#include "compute/ops/movement.hpp"

namespace gsyn {
namespace {

Layout features_of(const Layout& layout, Range range) {
  return layout.crop({0, 0, 0, 0, range.begin}, Dims::of(layout.extent.n, layout.extent.space(), range.size()));
}

/// Another op's kernel, on some features of the operands.
class Piece {
 public:
  Piece(const KernelTable& table, const AnyOp& op, Signature signature, std::optional<Range> read, Range written)
      : read_(read), written_(written) {
    signature.inputs = read ? std::vector{features_of(signature.inputs[0], *read)} : std::vector<Layout>{};
    signature.outputs = {features_of(signature.outputs[0], written)};
    kernel_ = table.best(op, signature).kernel;
  }

  void launch(Binding io) const {
    if (read_) io.inputs[0].layout = features_of(io.inputs[0].layout, *read_);
    io.outputs[0].layout = features_of(io.outputs[0].layout, written_);
    if (kernel_.takes_blocks) return kernel_.launch(io);
    for (Index step = 0; step < io.steps; ++step) kernel_.launch(io.at_step(step));
  }

 private:
  std::optional<Range> read_;
  Range written_;
  Kernel kernel_;
};

Kernel plan_pieces(const KernelTable& table, const CopyFeatures& op, const Signature& signature) {
  const Range written{op.to, op.to + op.count};
  std::vector<Piece> pieces{{table, op.packed.is_real() ? AnyOp(Copy{}) : PoolPacked::unpacking(op.packed), signature,
                             Range{op.from, op.from + op.count}, written}};
  for (const Range rest : {Range{0, written.begin}, Range{written.end, signature.outputs[0].extent.f}}) {
    if (rest.size() > 0 && signature.blend.beta != 1)
      pieces.emplace_back(table, Fill{0}, signature, std::nullopt, rest);
  }
  const auto launch = [pieces](const Binding& io) {
    for (const Piece& piece : pieces) piece.launch(io);
  };
  return {.launch = launch, .takes_blocks = true};
}

}  // namespace

void add_copy_features(KernelTable& table, const std::string& route) {
  table.add<CopyFeatures>(route, std::bind_front(plan_pieces, std::cref(table)));
}

}  // namespace gsyn
