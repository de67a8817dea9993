#pragma once

#include "files/formats/npy_writer.hpp"
#include "types/probes/rows.hpp"

namespace gsyn {

/// Writes [samples, frames, …shape]. A batch's samples get their room as they begin, and are filled in step by step.
class SequenceSink final : public Sink {
 public:
  SequenceSink(const CreateFile& create, std::string file, FileOrder order, const SampleSchedule& schedule,
               Index period);

  void consume(const Frame& frame) override;
  void flush() override;
  ProbeResult finish() override;

 private:
  void write_gathered();

  std::string file_;
  FileOrder order_;
  SampleSchedule schedule_;
  Index period_;
  Index frames_;  // of a sample
  Index length_;  // of a frame
  NpyWriter<> writer_;
  // A write for each sample and step would cost more than the step, so each sample's next frames are gathered.
  Index room_;
  std::vector<float> gathered_;
  Index gathered_frames_ = 0;
  Index first_frame_ = 0;
  Index live_ = 0;
};

}  // namespace gsyn
