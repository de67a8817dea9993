#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>

namespace gsyn {

/// Builds each thing once for all the threads that want it at the same time, and keeps it only while it is used.
template <class T>
class SharedBuilds {
 public:
  template <class Build>
  std::shared_ptr<const T> get(const std::string& key, const Build& build) {
    const std::shared_ptr<Slot> slot = slot_of(key);
    const std::scoped_lock lock(slot->mutex);
    if (!slot->value) slot->value.emplace(build());
    return {slot, &*slot->value};
  }

 private:
  struct Slot {
    std::mutex mutex;
    std::optional<T> value;
  };

  std::shared_ptr<Slot> slot_of(const std::string& key) {
    const std::scoped_lock lock(mutex_);
    std::erase_if(slots_, [](const auto& entry) { return entry.second.expired(); });
    std::shared_ptr<Slot> slot = slots_[key].lock();
    if (!slot) slots_[key] = slot = std::make_shared<Slot>();
    return slot;
  }

  std::mutex mutex_;
  std::map<std::string, std::weak_ptr<Slot>> slots_;
};

}  // namespace gsyn
