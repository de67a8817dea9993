#pragma once

// Marks a function that CPU loops and GPU kernels both call.
#ifdef __CUDACC__
#define GSYN_HOST_DEVICE __host__ __device__
#else
#define GSYN_HOST_DEVICE
#endif

// The same for one that must not stay a call, which would keep a loop from being vectorised.
#ifdef __CUDACC__
#define GSYN_INLINE __host__ __device__ __forceinline__
#else
#define GSYN_INLINE [[gnu::always_inline]] inline
#endif
