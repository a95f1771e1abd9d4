#include "core/stray_text.h"

#include <fmt/core.h>

#include <array>
#include <boost/locale/utf.hpp>

namespace tpcheck {
namespace {

struct Stray {
  std::u32string_view characters;
  std::string_view name;
  std::string_view cure;
};

constexpr auto kStrays = std::to_array<Stray>({
    {U"\u2212", "a Unicode minus sign", "write `-`"},
    {U"\u2010\u2011\u2012\u2013\u2014\uff0d", "a Unicode dash", "write the minus sign `-`"},
    {U"\u2018\u2019\u201c\u201d\u201e", "a curly quote", "write a straight one, \""},
    {U"\u200b\u200c\u200d\u2060", "a zero-width space", "delete it"},
    {U"\ufeff", "a byte-order mark inside the file", "delete it"},
    {U"\u00a0\u2002\u2003\u2007\u2009\u200a\u202f\u3000", "a Unicode space", "write a plain one"},
    {U"\u00d7\u00b7\u22c5", "a Unicode multiplication sign", "write `*`"},
    {U"\u2264", "a Unicode less-or-equal sign", "write `<=`"},
    {U"\u2265", "a Unicode greater-or-equal sign", "write `>=`"},
    {U"\u2026", "a Unicode ellipsis", "write the dots one by one"},
    {U"\uff0c", "a full-width comma", "write `,`"},
});

}  // namespace

std::optional<std::string> wrong_encoding(std::string_view file) {
  if (!file.starts_with("\xff\xfe") && !file.starts_with("\xfe\xff") && file.substr(0, 2).find('\0') >= 2)
    return std::nullopt;
  return "the file is UTF-16 or binary: save it as UTF-8 text";
}

std::optional<std::string> stray_character(std::string_view text) {
  namespace utf = boost::locale::utf;
  if (text.empty()) return std::nullopt;
  const char* end = text.data();
  const utf::code_point code = utf::utf_traits<char>::decode(end, text.data() + text.size());
  if (!utf::is_valid_codepoint(code))
    return fmt::format("the byte 0x{:02x} is not UTF-8: save the file as UTF-8 text", static_cast<uint8_t>(text[0]));
  if ((code >= ' ' && code < 0x7f) || code == '\t' || code == '\n' || code == '\r') return std::nullopt;
  if (code < 0xa0) return fmt::format("unexpected control character U+{:04X}", code);
  for (const Stray& stray : kStrays) {
    if (stray.characters.find(code) != std::string::npos)
      return fmt::format("this is {} (U+{:04X}): {}", stray.name, code, stray.cure);
  }
  return fmt::format("unexpected character `{}` (U+{:04X}): outside comments and strings, the file must be ASCII",
                     std::string_view(text.data(), end), code);
}

std::string stray_remark(std::string_view text) {
  const auto stray = stray_character(text);
  return stray ? "; " + *stray : "";
}

}  // namespace tpcheck
