# The one definition of the halfstep:: targets, for the source tree and the installed package alike. They are imported,
# so they add nothing to a user's build, and a user can export targets that link them.
# The includer sets _halfstep_include_dir, and _halfstep_visibility to GLOBAL or to nothing.
include("${CMAKE_CURRENT_LIST_DIR}/needs.cmake")

# _halfstep_define_component(NAME MISSING) defines halfstep::NAME, or else lists in MISSING what it lacks.
function(_halfstep_define_component _hs_name _hs_result)
  set(${_hs_result} "" PARENT_SCOPE)
  if(TARGET halfstep::${_hs_name})
    return()
  endif()
  foreach(_hs_list missing links includes options features)
    set(_hs_${_hs_list} "")
  endforeach()

  if(_hs_name STREQUAL "halfstep")
    _halfstep_need_package("a threads library" Threads::Threads Threads)
    set(_hs_includes "${_halfstep_include_dir}")
    set(_hs_features cxx_std_20)

  elseif(_hs_name STREQUAL "native")
    set(_hs_options $<$<COMPILE_LANGUAGE:CXX>:-march=native> $<$<COMPILE_LANGUAGE:CUDA>:-Xcompiler=-march=native>)

  elseif(_hs_name STREQUAL "files")
    _halfstep_need_component(halfstep)
    _halfstep_need_package("nlohmann/json 3.10 (nlohmann-json3-dev)" nlohmann_json::nlohmann_json nlohmann_json 3.10)
    _halfstep_need_package("libcurl (libcurl4-openssl-dev)" CURL::libcurl CURL)
    _halfstep_need_package("OpenSSL's libcrypto (libssl-dev)" OpenSSL::Crypto OpenSSL)
    _halfstep_need_header("ISA-L (libisal-dev)" HALFSTEP_ISAL_INCLUDE isa-l/crc.h)
    _halfstep_need_library("ISA-L (libisal-dev)" HALFSTEP_ISAL_LIBRARY isal)
    _halfstep_need_package("zlib (zlib1g-dev)" ZLIB::ZLIB ZLIB)
    _halfstep_need_header("protozero (libprotozero-dev)" HALFSTEP_PROTOZERO_INCLUDE protozero/pbf_reader.hpp)

  elseif(_hs_name STREQUAL "text")
    _halfstep_need_component(files)
    _halfstep_need_header("utf8proc (libutf8proc-dev)" HALFSTEP_UTF8PROC_INCLUDE utf8proc.h)
    _halfstep_need_library("utf8proc (libutf8proc-dev)" HALFSTEP_UTF8PROC_LIBRARY utf8proc)

  elseif(_hs_name STREQUAL "vision")
    _halfstep_need_component(files)
    _halfstep_need_package("libjpeg-turbo (libjpeg-dev)" JPEG::JPEG JPEG)
    _halfstep_need_package("libpng 1.6.32 (libpng-dev)" PNG::PNG PNG 1.6.32)
    _halfstep_need_header("libwebp (libwebp-dev)" HALFSTEP_WEBP_INCLUDE webp/demux.h)
    _halfstep_need_library("libwebp (libwebp-dev)" HALFSTEP_WEBPDEMUX_LIBRARY webpdemux)
    _halfstep_need_library("libwebp (libwebp-dev)" HALFSTEP_WEBP_LIBRARY webp)
    _halfstep_need_package("giflib 5.1 (libgif-dev)" GIF::GIF GIF 5.1)
    _halfstep_need_header("stb_image (libstb-dev)" HALFSTEP_STB_INCLUDE stb_image.h PATH_SUFFIXES stb)
    _halfstep_need_header("libexif (libexif-dev)" HALFSTEP_EXIF_INCLUDE libexif/exif-data.h)
    _halfstep_need_library("libexif (libexif-dev)" HALFSTEP_EXIF_LIBRARY exif)

  elseif(_hs_name STREQUAL "tasks")
    _halfstep_need_component(text)
    _halfstep_need_component(vision)

  elseif(_hs_name STREQUAL "parquet")
    _halfstep_need_component(files)
    # HALFSTEP_ARROW_ROOT may be pyarrow's folder, which has no CMake package, and only libraries with a version.
    set(_hs_arrow "Apache Arrow 21 or later (set HALFSTEP_ARROW_ROOT to its prefix, or to the folder of pyarrow)")
    set(_hs_places HINTS ${HALFSTEP_ARROW_ROOT} PATH_SUFFIXES include lib)
    _halfstep_need_header("${_hs_arrow}" HALFSTEP_ARROW_INCLUDE parquet/arrow/reader.h ${_hs_places})
    foreach(_hs_library parquet arrow)
      file(GLOB _hs_files RELATIVE "${HALFSTEP_ARROW_ROOT}/" "${HALFSTEP_ARROW_ROOT}/lib${_hs_library}.so.*")
      string(TOUPPER HALFSTEP_${_hs_library}_LIBRARY _hs_variable)
      _halfstep_need_library("${_hs_arrow}" ${_hs_variable} NAMES ${_hs_files} ${_hs_library} ${_hs_places})
    endforeach()

  elseif(_hs_name STREQUAL "dlpack")
    _halfstep_need_component(halfstep)
    _halfstep_need_header("DLPack (libdlpack-dev)" HALFSTEP_DLPACK_INCLUDE dlpack/dlpack.h)

  elseif(_hs_name STREQUAL "cuda")
    _halfstep_need_component(halfstep)
    _halfstep_need_package("the CUDA Toolkit 12 or later" CUDA::cublasLt CUDAToolkit 12)
    list(APPEND _hs_links CUDA::cudart ${CMAKE_DL_LIBS})
    # CMake before 3.25.2 does not know nvcc's flag for C++20.
    if(CMAKE_VERSION VERSION_LESS 3.25.2)
      set(_hs_options $<$<COMPILE_LANGUAGE:CUDA>:-std=c++20>)
    else()
      set(_hs_features $<$<COMPILE_LANGUAGE:CUDA>:cuda_std_20>)
    endif()

  elseif(_hs_name STREQUAL "xla")
    _halfstep_need_component(halfstep)
    _halfstep_need_header("PJRT's pjrt_c_api.h (set HALFSTEP_PJRT_ROOT to a folder that has it)" HALFSTEP_PJRT_INCLUDE
      pjrt_c_api.h HINTS ${HALFSTEP_PJRT_ROOT} PATH_SUFFIXES include xla/pjrt/c)
    list(APPEND _hs_links ${CMAKE_DL_LIBS})

  elseif(_hs_name STREQUAL "mpi")
    _halfstep_need_component(halfstep)
    set(MPI_CXX_SKIP_MPICXX ON)
    _halfstep_need_package("MPI (libopenmpi-dev)" MPI::MPI_CXX MPI COMPONENTS CXX)

  elseif(_hs_name STREQUAL "nccl")
    _halfstep_need_component(mpi)
    _halfstep_need_component(cuda)
    find_package(CUDAToolkit QUIET)  # For its folders, where NCCL often lies.
    _halfstep_need_header("NCCL" HALFSTEP_NCCL_INCLUDE nccl.h HINTS ${CUDAToolkit_INCLUDE_DIRS})
    _halfstep_need_library("NCCL" HALFSTEP_NCCL_LIBRARY nccl HINTS ${CUDAToolkit_LIBRARY_DIR})

  else()
    set(_hs_missing "a definition: the components are files, text, vision, tasks, parquet, dlpack, cuda, xla, mpi and nccl")
  endif()

  if(_hs_missing)
    list(REMOVE_DUPLICATES _hs_missing)
    set(${_hs_result} "${_hs_missing}" PARENT_SCOPE)
    return()
  endif()
  add_library(halfstep::${_hs_name} INTERFACE IMPORTED ${_halfstep_visibility})
  set_target_properties(halfstep::${_hs_name} PROPERTIES
    INTERFACE_LINK_LIBRARIES "${_hs_links}"
    INTERFACE_INCLUDE_DIRECTORIES "${_hs_includes}"
    INTERFACE_COMPILE_OPTIONS "${_hs_options}"
    INTERFACE_COMPILE_FEATURES "${_hs_features}")
endfunction()
