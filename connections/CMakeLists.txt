gsyn_module(connections USES model SOURCES
  batch_norm.cpp clone.cpp conv.cpp conv_transpose.cpp dense.cpp identity.cpp local.cpp lp_pool.cpp lrn.cpp pool.cpp
  patch.cpp product.cpp rescale.cpp shape_rules.cpp slice.cpp sparse.cpp total.cpp transpose.cpp
  window_keys.cpp wiring_keys.cpp)
