# Checks that a subproject leaves its host as it was.

function(expect what actual expected)
  if(NOT actual STREQUAL expected)
    list(REMOVE_ITEM actual ${expected})
    message(FATAL_ERROR "${what} changed. What is new: ${actual}")
  endif()
endfunction()

function(expect_in_folder folder property expected)
  get_property(actual DIRECTORY "${folder}" PROPERTY ${property})
  list(SORT actual)
  expect("The subproject's ${property}" "${actual}" "${expected}")
endfunction()

# The enabled languages, and the cache without the entries that belong to halfstep or FetchContent.
function(list_settings result)
  get_property(settings GLOBAL PROPERTY ENABLED_LANGUAGES)
  get_property(names DIRECTORY PROPERTY CACHE_VARIABLES)
  list(FILTER names EXCLUDE REGEX "^(HALFSTEP|halfstep|FETCHCONTENT)_")
  foreach(name IN LISTS names)
    list(APPEND settings "${name}=$CACHE{${name}}")
  endforeach()
  set(${result} "${settings}" PARENT_SCOPE)
endfunction()
