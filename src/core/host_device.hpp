#pragma once

// Marks a function that CPU loops and GPU kernels both call.
#ifdef __CUDACC__
#define GSYN_HOST_DEVICE __host__ __device__
#else
#define GSYN_HOST_DEVICE
#endif
