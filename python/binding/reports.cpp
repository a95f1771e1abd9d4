#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include "checkers/report/document.h"
#include "python/binding/binding.h"

namespace tpcheck::python {

nb::class_<Reports> bind_reports(nb::module_& module) {
  const auto in_format = [](auto format) { return [format](const Reports& self) { return format(self.programs); }; };
  return nb::class_<Reports>(module, "Reports")
      .def("verdict", [](const Reports& self) { return name_of(verdict_of(self.programs)); })
      .def("has_notes",
           [](const Reports& self) {
             return std::ranges::any_of(self.programs, [](const ProgramReport& one) { return !one.notes.empty(); });
           })
      .def("each",
           [](const Reports& self) {
             std::vector<Reports> each(self.programs.size());
             std::ranges::transform(self.programs, each.begin(),
                                    [](const ProgramReport& one) { return Reports{{one}}; });
             return each;
           })
      .def("text",
           [](const Reports& self) {
             std::string text;
             for (const ProgramReport& one : self.programs) text += to_text(one);
             return well_formed(text);
           })
      .def("json", in_format(to_json))
      .def("junit", in_format(to_junit))
      .def("sarif", in_format(to_sarif))
      .def("markdown", in_format(to_markdown))
      .def("embedded_html", in_format(to_embedded_html))
      .def("html", [](const Reports& self) { return to_html(self.programs.at(0)); });
}

}  // namespace tpcheck::python
