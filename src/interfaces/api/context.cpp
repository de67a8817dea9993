#include "gsyn/context.hpp"

#include "interfaces/api/context_impl.hpp"

namespace gsyn {

using api::ContextImpl;

Context::Context(Device device, void* stream) : impl_(std::make_unique<ContextImpl>(device, stream)) {}
Context::Context(Context&& other) noexcept = default;
Context& Context::operator=(Context&& other) noexcept = default;
Context::~Context() = default;

Device Context::device() const { return ContextImpl::of(*this).device(); }
void Context::set_stream(void* stream) { ContextImpl::of(*this).set_stream(stream); }
void Context::synchronize() { ContextImpl::of(*this).backend().finish(); }
void Context::set_workspace_limit(std::int64_t bytes) { ContextImpl::of(*this).set_workspace_limit(bytes); }
std::int64_t Context::workspace_bytes() const { return ContextImpl::of(*this).workspace_bytes(); }
void Context::set_route(const std::string& route) { ContextImpl::of(*this).set_route(route); }
const std::string& Context::last_route() const { return ContextImpl::of(*this).last_route(); }
std::size_t Context::plan_count() const { return ContextImpl::of(*this).plan_count(); }

}  // namespace gsyn
