#pragma once

#include "core/halo.hpp"

namespace gsyn {

/// The geometry of one frame of a layer's data store: NHWC, with a halo around each sample.
class DataStore {
 public:
  DataStore(const Dims& interior, const Halo& halo) : whole_(Layout::nhwc(halo.around(interior))), halo_(halo) {}

  Index elements() const { return whole_.extent.count(); }
  const Halo& halo() const { return halo_; }
  const Layout& whole() const { return whole_; }
  Layout interior() const { return halo_.strip_from(whole_); }

 private:
  Layout whole_;
  Halo halo_;
};

/// The geometry of a layer's GSyn buffer: NHWC channels without a halo, each with an aligned start.
class GSynStore {
 public:
  GSynStore(const Dims& extent, Index channels) : first_(Layout::nhwc(extent)), channels_(channels) {}

  Index elements() const { return channels_ * pitch(); }
  Layout channel(Index index) const { return {first_.extent, first_.stride, index * pitch()}; }

 private:
  Index pitch() const { return round_up(first_.extent.count(), Layout::alignment / Index{sizeof(float)}); }

  Layout first_;
  Index channels_;
};

}  // namespace gsyn
