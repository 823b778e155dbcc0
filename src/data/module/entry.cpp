// The module's one exported symbol.
#include "module.h"

extern "C" __attribute__((visibility("default"))) const sinew::data::raw::Interface* sinew_data_interface() {
  namespace raw = sinew::data::raw;
  static constexpr raw::Interface kInterface{SINEW_DATA_DIGEST, raw::open_table, raw::open_video, raw::make_decoder};
  return &kInterface;
}
