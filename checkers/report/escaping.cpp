#include "checkers/report/escaping.h"

#include <fmt/core.h>

#include <boost/algorithm/string/replace.hpp>
#include <boost/locale/encoding_utf.hpp>
#include <boost/property_tree/detail/xml_parser_utils.hpp>

namespace tpcheck {

std::string printable(std::string_view text) {
  std::string result;
  for (size_t i = 0; i < text.size(); ++i) {
    const char c = text[i];
    // Unicode has more of them, and marks that turn the direction of a line.
    const auto is_within = [&](std::string_view first, std::string_view last) {
      return text.substr(i, first.size()) >= first && text.substr(i, first.size()) <= last;
    };
    const size_t length = is_within("\xc2\x80", "\xc2\x9f")                                                        ? 2
                          : is_within("\xe2\x80\xaa", "\xe2\x80\xae") || is_within("\xe2\x81\xa6", "\xe2\x81\xa9") ? 3
                                                                                                                   : 0;
    if (length > 0) {
      for (const unsigned char byte : text.substr(i, length)) result += fmt::format("\\x{:02x}", byte);
      i += length - 1;
      continue;
    }
    const bool is_control = (static_cast<unsigned char>(c) < 0x20 && c != '\n' && c != '\t') || c == 0x7f;
    result += is_control ? fmt::format("\\x{:02x}", static_cast<int>(c)) : std::string(1, c);
  }
  return result;
}

std::string well_formed(std::string_view text) {
  std::string result = boost::locale::conv::utf_to_utf<char>(printable(text));
  for (const char* no_character : {"\uFFFE", "\uFFFF"}) boost::replace_all(result, no_character, "\uFFFD");
  return result;
}

std::string as_markup(std::string_view text) {
  return boost::property_tree::xml_parser::encode_char_entities(well_formed(text));
}

}  // namespace tpcheck
