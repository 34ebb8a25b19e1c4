#include "formats/open_file.hpp"

#include "base/fail.hpp"
#include "base/scalars.hpp"
#include "formats/sniff.hpp"

namespace shardwise {

std::unique_ptr<Archive> open_archive(const OpenedFile& file) {
  const FileFormat* format = format_of(*file.now);
  if (format == nullptr) fail_for_content(*file.now, "an .npy, .npz or safetensors file");
  if (format->open == nullptr) {
    fail_on(file.now->name(), "is {}, and is never loaded.\n{}", format->description,
            format->advice);
  }
  return format->open(file);
}

void reinterpret(Stored& stored, const DType& stored_as) {
  DType& dtype = stored.layout.type.dtype;
  if (dtype == stored_as) return;
  // PyTorch users get bfloat16 into NumPy through .view(torch.int16) or the like.
  const char letter = info(dtype.scalar()).letter;
  const bool carried_as_integer = (letter == 'i' || letter == 'u') &&
                                  stored_as.scalar() != Scalar::opaque &&
                                  info(stored_as.scalar()).letter == 'V';
  if (dtype.itemsize() != stored_as.itemsize() || !(is_void(dtype) || carried_as_integer)) {
    fail_on(stored.source->name(),
            "has dtype {}, so it cannot be stored as {}.\nstored_as names the type of void data of "
            "the same size. To convert values, give a dtype.",
            dtype.name(), stored_as.name());
  }
  dtype = stored_as;
}

}  // namespace shardwise
