gsyn_module(connections USES model SOURCES conv.cpp dense.cpp identity.cpp pool.cpp transpose.cpp window_keys.cpp)
