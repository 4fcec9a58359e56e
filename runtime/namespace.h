// The runtime's namespace. A generated header defines it as <model>::diecast, so that each model has a copy
// of its own, and models from different releases can share a program.
#ifndef DIECAST_NAMESPACE
#define DIECAST_NAMESPACE diecast
#endif
