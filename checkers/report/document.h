#pragma once

#include "checkers/report/report.h"

// A report as sections of prose, tables and plots, from which text, Markdown and HTML are made. Each string is plain
// text, which those formats escape.
namespace tpcheck {

struct Cell {
  Cell(std::string words) : text(std::move(words)) {}
  Cell(const char* words) : text(words) {}
  Cell(std::string words, double number) : text(std::move(words)), key(number) {}

  std::string text;
  std::optional<double> key;   // It sorts by this.
  std::optional<double> heat;  // From 0 to 1.
};

// A dash for none, and for NaN.
Cell figure(std::optional<double> value);
Cell percent(std::optional<double> share);
Cell whole(int64_t count);

struct Table {
  std::vector<std::string> columns;
  std::vector<std::vector<Cell>> rows;
  size_t brief = 0;  // How many rows a summary shows.
  bool is_heat_map = false;
};

// Its y axis is logarithmic.
struct Plot {
  enum class Kind { Lines, LogarithmicLines, Histogram };
  struct Series {
    std::string name;
    std::vector<std::pair<double, double>> points;
  };
  Kind kind = Kind::Lines;
  std::string x_label;
  std::string y_label;
  std::vector<Series> series;                         // A histogram shows one at a time.
  std::vector<std::string> labels;                    // Of the whole numbers along x, if they have any.
  std::vector<std::pair<std::string, double>> marks;  // Along x.
};

struct Section {
  std::string title;
  std::string basis;  // "proved", "measured", "estimated", or empty.
  std::string text;
  std::optional<Table> table;
  std::optional<Plot> plot;
  std::string code;
};

// Each sentence of a conclusion has a basis, as a section does.
struct Sentence {
  std::string basis;
  std::string text;
};

// Of the claims, bounds and targets.
std::vector<Sentence> conclusion_of_claims(const ProgramReport& report);
std::vector<Section> sections_of_claims(const ProgramReport& report);
Table targets_side_by_side(const ProgramReport& report);
// Of what an audit adds.
std::vector<Sentence> conclusion_of_audit(const ProgramReport& report);
std::vector<Section> plots_of_audit(const ProgramReport& report);
std::vector<Section> tables_of_audit(const ProgramReport& report);

// "FILE:LINE: KIND on TARGET: MESSAGE"
std::string headline_of(const Finding& finding, const ProgramReport& report);
// A line for each detail, and for the case.
std::vector<std::string> details_of(const Finding& finding);

// A part of a page, for a notebook. An audit is its whole page, in a frame.
std::string to_embedded_html(std::span<const ProgramReport> reports);

}  // namespace tpcheck
