#include <mpi.h>

#include <algorithm>
#include <chrono>
#include <climits>
#include <stdexcept>
#include <thread>

#include "runtime/ranks/cores.hpp"
#include "runtime/ranks/world.hpp"

namespace gsyn {
namespace {

using namespace std::chrono_literals;
using Deadline = std::chrono::steady_clock::time_point;

#ifdef OPEN_MPI
constexpr bool is_open_mpi = true;
#else
constexpr bool is_open_mpi = false;
#endif

void check(int status) {
  if (status == MPI_SUCCESS) return;
  std::array<char, MPI_MAX_ERROR_STRING> text{};
  int length = 0;
  MPI_Error_string(status, text.data(), &length);
  throw std::runtime_error("MPI failed: " + std::string(text.data(), length));
}

int counted(std::size_t count) {
  if (count > INT_MAX) throw std::runtime_error("an MPI message would have more than 2^31 elements");
  return static_cast<int>(count);
}

// Whether every rank came in time.
bool meet_before(MPI_Comm ranks, Deadline deadline) {
  MPI_Request request = MPI_REQUEST_NULL;
  check(MPI_Ibarrier(ranks, &request));
  for (int done = 0; std::chrono::steady_clock::now() < deadline; std::this_thread::sleep_for(2ms)) {
    check(MPI_Test(&request, &done, MPI_STATUS_IGNORE));
    if (done != 0) return true;
  }
  return false;
}

class Communicator {
 public:
  template <class Create>
  explicit Communicator(const Create& create) {
    check(create(&handle_));
    check(MPI_Comm_rank(handle_, &rank));
    check(MPI_Comm_size(handle_, &size));
  }
  Communicator(const Communicator&) = delete;
  Communicator& operator=(const Communicator&) = delete;
  ~Communicator() { MPI_Comm_free(&handle_); }

  operator MPI_Comm() const { return handle_; }

  int rank = 0;
  int size = 0;

 private:
  MPI_Comm handle_ = MPI_COMM_NULL;
};

int copy_world(MPI_Comm* copy) { return MPI_Comm_dup(MPI_COMM_WORLD, copy); }

class MpiPost final : public Group::Post {
 public:
  MpiPost(std::shared_ptr<void> memory, std::vector<std::shared_ptr<void>>& orphans)
      : memory_(std::move(memory)), orphans_(orphans) {}
  MpiPost(const MpiPost&) = delete;
  MpiPost& operator=(const MpiPost&) = delete;
  // A failure leaves messages under way, which nobody can take back.
  ~MpiPost() override {
    if (!requests_.empty()) orphans_.push_back(memory_);
  }

  MPI_Request* next() { return &requests_.emplace_back(MPI_REQUEST_NULL); }
  void wait() override {
    check(MPI_Waitall(counted(requests_.size()), requests_.data(), MPI_STATUSES_IGNORE));
    requests_.clear();
  }

 private:
  std::shared_ptr<void> memory_;
  std::vector<std::shared_ptr<void>>& orphans_;
  std::vector<MPI_Request> requests_;
};

Index share_of_cpus(MPI_Comm node) {
  const std::vector<Index> own = allowed_cpus();
  std::vector<Index> users(own.size());
  check(MPI_Allreduce(own.data(), users.data(), counted(own.size()), MPI_INT64_T, MPI_SUM, node));
  return std::max<Index>(std::ranges::count(own, 1) / std::ranges::max(users), 1);
}

// What all the groups of a process share.
struct Process {
  Communicator node{
      [](MPI_Comm* made) { return MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, made); }};
  Index cpu_share = share_of_cpus(node);
  std::vector<std::shared_ptr<void>> orphans;
};

// With the end of the last.
std::vector<int> starts_of(std::span<const int> counts) {
  std::vector<int> starts{0};
  for (const int each : counts) starts.push_back(counted(std::size_t{0} + starts.back() + each));
  return starts;
}

class MpiGroup final : public Group {
 public:
  template <class Create>
  MpiGroup(Process& process, const Create& create) : process_(process), ranks_(create) {}

  Index rank() const override { return ranks_.rank; }
  Index size() const override { return ranks_.size; }
  Index node_rank() const override { return process_.node.rank; }
  Index node_size() const override { return process_.node.size; }
  std::optional<Index> cpu_share() const override { return process_.cpu_share; }

  void reduce(std::span<Index> values, Reduce how) override {
    combine(values, MPI_INT64_T, how == Reduce::sum ? MPI_SUM : (how == Reduce::least ? MPI_MIN : MPI_MAX));
  }
  void sum(std::span<float> values) override { combine(values, MPI_FLOAT, MPI_SUM); }
  void sum(std::span<double> values) override { combine(values, MPI_DOUBLE, MPI_SUM); }

  std::string broadcast(std::string text, Index from) override {
    Index length = std::ssize(text);
    check(MPI_Bcast(&length, 1, MPI_INT64_T, static_cast<int>(from), ranks_));
    text.resize(length);
    check(MPI_Bcast(text.data(), counted(text.size()), MPI_CHAR, static_cast<int>(from), ranks_));
    return text;
  }

  std::vector<std::vector<Index>> gather(std::span<const Index> own) override {
    const int count = counted(own.size());
    std::vector<int> counts(is_root() ? size() : 0);
    check(MPI_Gather(&count, 1, MPI_INT, counts.data(), 1, MPI_INT, 0, ranks_));
    const std::vector<int> starts = starts_of(counts);
    std::vector<Index> all(starts.back());
    check(
        MPI_Gatherv(own.data(), count, MPI_INT64_T, all.data(), counts.data(), starts.data(), MPI_INT64_T, 0, ranks_));
    std::vector<std::vector<Index>> lists(counts.size());
    for (std::size_t i = 0; i < lists.size(); ++i)
      lists[i].assign(all.begin() + starts[i], all.begin() + starts[i + 1]);
    return lists;
  }

  std::vector<Index> gather_everywhere(std::span<const Index> own) override {
    const int count = counted(own.size());
    std::vector<int> counts(size());
    check(MPI_Allgather(&count, 1, MPI_INT, counts.data(), 1, MPI_INT, ranks_));
    const std::vector<int> starts = starts_of(counts);
    std::vector<Index> all(starts.back());
    if (!all.empty())
      check(MPI_Allgatherv(own.data(), count, MPI_INT64_T, all.data(), counts.data(), starts.data(), MPI_INT64_T,
                           ranks_));
    return all;
  }

  std::unique_ptr<Group> subgroup(Index colour) override {
    return std::make_unique<MpiGroup>(
        process_, [&](MPI_Comm* made) { return MPI_Comm_split(ranks_, static_cast<int>(colour), 0, made); });
  }

  void meet() override { meet_before(ranks_, Deadline::max()); }

  std::unique_ptr<Post> post(std::span<const Message> sends, std::span<const Message> receives,
                             const std::shared_ptr<void>& memory) override {
    auto post = std::make_unique<MpiPost>(memory, process_.orphans);
    for (const auto& [peer, bytes] : receives)
      check(MPI_Irecv(bytes.data(), counted(bytes.size()), MPI_BYTE, static_cast<int>(peer), 0, ranks_, post->next()));
    for (const auto& [peer, bytes] : sends)
      check(MPI_Isend(bytes.data(), counted(bytes.size()), MPI_BYTE, static_cast<int>(peer), 0, ranks_, post->next()));
    return post;
  }

 private:
  template <class Number>
  void combine(std::span<Number> values, MPI_Datatype type, MPI_Op op) {
    // In pieces, since MPI takes as much memory again.
    constexpr std::size_t most = std::size_t{1} << 24;
    for (std::size_t first = 0; first < values.size(); first += most)
      check(MPI_Allreduce(MPI_IN_PLACE, &values[first], counted(std::min(most, values.size() - first)), type, op,
                          ranks_));
  }

  Process& process_;
  Communicator ranks_;
};

struct Library {
  Library() {
    int granted = 0;
    check(MPI_Init_thread(nullptr, nullptr, MPI_THREAD_FUNNELED, &granted));
    check(MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN));
  }
  Library(const Library&) = delete;
  Library& operator=(const Library&) = delete;
  ~Library() { MPI_Finalize(); }
};

class MpiWorld final : public World {
 public:
  Group& ranks() override { return ranks_; }

  // Of the ranks that fail at about the same time, the lowest speaks. Each tells those above it.
  bool claim_failure() override {
    for (int above = failures_.rank + 1; above < failures_.size; ++above) {
      MPI_Request note = MPI_REQUEST_NULL;
      check(MPI_Isend(nullptr, 0, MPI_BYTE, above, 0, failures_, &note));
      check(MPI_Request_free(&note));
    }
    all_failed_ = meet_before(failures_, std::chrono::steady_clock::now() + 2s);
    int lower_failed = 0;
    check(MPI_Iprobe(MPI_ANY_SOURCE, 0, failures_, &lower_failed, MPI_STATUS_IGNORE));
    is_owner_ = all_failed_ ? failures_.rank == 0 : lower_failed == 0;
    for (int below = 0; all_failed_ && below < failures_.rank; ++below)
      check(MPI_Recv(nullptr, 0, MPI_BYTE, below, 0, failures_, MPI_STATUS_IGNORE));
    return is_owner_;
  }

  void abandon(int status) override {
    if (all_failed_) return;
    if (!is_owner_) std::this_thread::sleep_for(20s);
    MPI_Abort(MPI_COMM_WORLD, status);
  }

 private:
  Library library_;
  Process process_;
  Communicator failures_{copy_world};
  MpiGroup ranks_{process_, copy_world};
  bool all_failed_ = false;
  bool is_owner_ = false;
};

}  // namespace

bool may_join(const Launch& launch) {
  using Protocol = Launch::Protocol;
  if (is_open_mpi) return launch.protocol == Protocol::open_mpi || launch.protocol == Protocol::pmix;
  return launch.protocol != Protocol::open_mpi;
}

std::unique_ptr<World> start_mpi() { return std::make_unique<MpiWorld>(); }

std::string launch_advice(const std::string& tasks) {
  if (is_open_mpi) return "Start this gsyn with Open MPI's mpirun -np " + tasks + ", or with srun --mpi=pmix";
  return "Start this gsyn with the mpiexec -n " + tasks +
         " of the MPI that it was built with, such as MPICH's, or with srun --mpi=pmi2";
}

bool built_with_mpi() { return true; }

}  // namespace gsyn
