#include "device/resources.hpp"

#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <map>
#include <utility>

#include "base/arithmetic.hpp"
#include "base/fail.hpp"
#include "base/os/fork_safe_mutex.hpp"

namespace shardwise::device {
namespace {

/// What is kept for a device between calls. Like the drivers, it is never destroyed.
struct Kept {
  std::shared_ptr<Driver> driver;
  Tuning tuning;
  std::vector<std::unique_ptr<Lane>> lanes;
  std::map<std::string, std::shared_ptr<const Kernel>> kernels;
};

Kept& kept_for(const std::shared_ptr<Driver>& driver) {
  static auto* const all = new std::map<const Driver*, Kept>;
  Kept& kept = (*all)[driver.get()];
  kept.driver = driver;
  return kept;
}

template <class Use>
auto with_kept(const std::shared_ptr<Driver>& driver, const Use& use) {
  const std::lock_guard lock(os::fork_safe_mutex<Kept>());
  return use(kept_for(driver));
}

bool is_usable(const Driver& driver, pid_t maker) {
  return driver.backend() == Backend::cpu || maker == ::getpid();
}

}  // namespace

Tuning tuning_of(const Device& device) {
  return with_kept(device.driver(), [](Kept& kept) { return kept.tuning; });
}

void retune(const Device& device, const Tuning& tuning) {
  // The longest gp row, with its normals, must fit in the staging.
  if (tuning.staging_bytes < MiB || tuning.lanes_per_worker == 0 || tuning.most_workers == 0 ||
      tuning.groups_per_multiprocessor == 0) {
    fail("a device needs 1 MiB of staging, and at least one lane, worker and group.");
  }
  with_kept(device.driver(), [&](Kept& kept) {
    kept.tuning = tuning;
    return std::exchange(kept.lanes, {});
  });
}

std::shared_ptr<Buffer> allocate(const Device& device, std::uint64_t bytes,
                                 const std::string& object) {
  return {device.driver()->allocate(std::max<std::uint64_t>(bytes, 1), object).release(),
          [driver = device.driver(), maker = ::getpid()](Buffer* buffer) {
            if (is_usable(*driver, maker)) delete buffer;
          }};
}

std::shared_ptr<Lane> lease_lane(const Device& device) {
  auto lane = with_kept(device.driver(), [](Kept& kept) {
    std::unique_ptr<Lane> idle;
    if (!kept.lanes.empty()) {
      idle = std::move(kept.lanes.back());
      kept.lanes.pop_back();
    }
    return idle;
  });
  if (!lane) lane = device.driver()->make_lane(tuning_of(device).staging_bytes);
  return {lane.release(), [driver = device.driver(), maker = ::getpid()](Lane* returned) {
            if (!is_usable(*driver, maker)) return;
            std::unique_ptr<Lane> owned(returned);
            try {
              owned->finish();
            } catch (const Error&) {
              return;  // Work is pending only when another error is already on its way out.
            }
            with_kept(driver, [&](Kept& kept) {
              const std::size_t most = kept.tuning.lanes_per_worker * kept.tuning.most_workers;
              if (kept.lanes.size() < most) kept.lanes.push_back(std::move(owned));
            });
          }};
}

std::shared_ptr<const Kernel> kernel(const Device& device, std::string_view source,
                                     const std::string& entry) {
  const std::string key = entry + '\n' + std::string(source);
  if (auto known = with_kept(device.driver(), [&](Kept& kept) { return kept.kernels[key]; }))
    return known;
  const std::shared_ptr<const Kernel> compiled = device.driver()->compile(source, entry);
  return with_kept(device.driver(), [&](Kept& kept) {
    auto& known = kept.kernels[key];
    return known ? known : known = compiled;
  });
}

void require_owner(const Device& device, const Owner& owner) {
  if (const auto mismatch = describe_mismatch(*device.driver(), owner)) {
    throw Error(ErrorKind::backend_unavailable, *mismatch, device.label());
  }
}

void copy_to_device(Lane& lane, std::span<const std::byte> bytes, const Buffer& to,
                    std::uint64_t offset) {
  lane.finish();
  for (std::size_t done = 0; done < bytes.size(); done += lane.staging().size()) {
    const auto part = lane.staging().first(std::min(lane.staging().size(), bytes.size() - done));
    std::memcpy(part.data(), &bytes[done], part.size());
    lane.upload(part, to, offset + done);
    lane.finish();
  }
}

void copy_from_device(Lane& lane, const Buffer& from, std::uint64_t offset,
                      std::span<std::byte> bytes) {
  for (std::size_t done = 0; done < bytes.size(); done += lane.staging().size()) {
    const auto part = lane.staging().first(std::min(lane.staging().size(), bytes.size() - done));
    lane.download(from, offset + done, part);
    lane.finish();
    std::memcpy(&bytes[done], part.data(), part.size());
  }
}

}  // namespace shardwise::device
