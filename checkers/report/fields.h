#pragma once

#include <boost/preprocessor/repetition/enum_params.hpp>
#include <boost/preprocessor/repetition/repeat_from_to.hpp>
#include <tuple>
#include <type_traits>

// The fields of an aggregate, so that code which treats them all alike cannot miss a new one.
namespace tpcheck {

struct AnyField {
  template <class Field>
  operator Field() const;
};

// The most initializers that it takes.
template <class Aggregate, class... Taken>
constexpr size_t count_fields() {
  if constexpr (requires { Aggregate{Taken()..., AnyField()}; }) {
    return count_fields<Aggregate, Taken..., AnyField>();
  } else {
    return sizeof...(Taken);
  }
}

// `fields_of(aggregate)` is a tuple of references to them.
#define TPCHECK_FIELDS_OF(unused, count, ignored)                                                            \
  template <class Aggregate>                                                                                 \
  requires(std::is_aggregate_v<Aggregate> && count_fields<std::remove_const_t<Aggregate>>() == (count)) auto \
  fields_of(Aggregate& aggregate) {                                                                          \
    auto& [BOOST_PP_ENUM_PARAMS(count, field)] = aggregate;                                                  \
    return std::tie(BOOST_PP_ENUM_PARAMS(count, field));                                                     \
  }
BOOST_PP_REPEAT_FROM_TO(1, 25, TPCHECK_FIELDS_OF, )
#undef TPCHECK_FIELDS_OF

}  // namespace tpcheck
