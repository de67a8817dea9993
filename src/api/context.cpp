#include "gsyn/context.hpp"

#include "api/workshop.hpp"

namespace gsyn {

using api::Workshop;

Context::Context(Device device, void* stream) : workshop_(std::make_unique<Workshop>(device, stream)) {}
Context::Context(Context&& other) noexcept = default;
Context& Context::operator=(Context&& other) noexcept = default;
Context::~Context() = default;

Device Context::device() const { return Workshop::of(*this).device(); }
void Context::set_stream(void* stream) { Workshop::of(*this).set_stream(stream); }
void Context::synchronize() { Workshop::of(*this).backend().finish(); }
void Context::set_workspace_limit(std::int64_t bytes) { Workshop::of(*this).set_workspace_limit(bytes); }
std::int64_t Context::workspace_bytes() const { return Workshop::of(*this).workspace_bytes(); }
void Context::set_route(const std::string& route) { Workshop::of(*this).set_route(route); }
const std::string& Context::last_route() const { return Workshop::of(*this).last_route(); }
std::size_t Context::plan_count() const { return Workshop::of(*this).plan_count(); }

}  // namespace gsyn
