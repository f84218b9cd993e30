#pragma once

#include <string>

#include "data/listing.h"
#include "dunnock/data.h"

namespace dunnock {

struct Dataset::Contents {
  /// For messages.
  std::string name;
  data::Listing listing;
  /// Whether the user named each file, so that they may go to a model's inputs in order.
  bool is_list_of_files = false;
};

}  // namespace dunnock
