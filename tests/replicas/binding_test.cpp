#include <doctest/doctest.h>
#include <halfstep/replicas/binding.hpp>

namespace halfstep::test::binding_cases {

TEST_CASE("a request for a binding is found in the command line of Open MPI's launcher") {
  using detail::mpi::asks_for_binding;
  CHECK_FALSE(asks_for_binding({}));
  CHECK_FALSE(asks_for_binding({"prterun", "-n", "2", "classify_text", "--train", "bind-to", "-"}));
  CHECK_FALSE(asks_for_binding({"prterun", "--map-by", ":OVERSUBSCRIBE", "-n", "2", "program"}));
  CHECK(asks_for_binding({"prterun", "--map-by", ":PE=1", "program"}));
  CHECK(asks_for_binding({"prterun", "--map-by=core", "program"}));
  CHECK(asks_for_binding({"prterun", "-n", "2", "-bind-to", "core", "program"}));
  CHECK(asks_for_binding({"prterun", "--cpu-list", "0,1", "program"}));
  CHECK(asks_for_binding({"prterun", "--prtemca", "hwloc_default_binding_policy", "core", "program"}));
}

}  // namespace halfstep::test::binding_cases
