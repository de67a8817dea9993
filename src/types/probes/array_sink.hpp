#pragma once

#include "core/text.hpp"
#include "files/formats/npy_writer.hpp"
#include "model/sink.hpp"

namespace gsyn {

/// Streams a .npy file. `append` adds what a frame gives.
template <class Number = float>
class ArraySink final : public Sink {
 public:
  using Append = std::function<void(const Frame&, NpyWriter<Number>&)>;

  ArraySink(const CreateFile& create, std::string file, std::vector<Index> row_shape, Append append)
      : file_(std::move(file)), writer_(create(file_), std::move(row_shape)), append_(std::move(append)) {}

  void consume(const Frame& frame) override { append_(frame, writer_); }
  void flush() override { writer_.flush(); }

  ProbeResult finish() override {
    writer_.close();
    return {file_ + " " + format_list(writer_.shape()), {{"rows", writer_.shape().front()}}};
  }

 private:
  std::string file_;
  NpyWriter<Number> writer_;
  Append append_;
};

}  // namespace gsyn
