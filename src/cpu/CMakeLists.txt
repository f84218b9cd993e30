file(GLOB sources CONFIGURE_DEPENDS *.cc training/*.cc)
add_library(dunnock_cpu STATIC ${sources})
find_package(Threads REQUIRED)
target_link_libraries(dunnock_cpu PUBLIC dunnock_schedule Threads::Threads)

if(DUNNOCK_SANITIZE MATCHES address)
  target_compile_definitions(dunnock_cpu PRIVATE DUNNOCK_GUARD_BUFFERS)
endif()

# Only Highway's headers are used: the compiler's flags pick one target for each object file.
find_path(HIGHWAY_INCLUDE_DIR hwy/highway.h REQUIRED NO_CMAKE_FIND_ROOT_PATH)

# add_kernels(NAME HEADER FLAG...) builds simd/kernels.cc over simd/HEADER, as kNameKernels.
function(add_kernels name header)
  string(TOLOWER ${name} isa)
  add_library(dunnock_${isa} OBJECT simd/kernels.cc)
  set_target_properties(dunnock_${isa} PROPERTIES UNITY_BUILD OFF)
  target_link_libraries(dunnock_${isa} PRIVATE dunnock_core)
  target_include_directories(dunnock_${isa} SYSTEM PRIVATE ${HIGHWAY_INCLUDE_DIR})
  target_compile_definitions(dunnock_${isa} PRIVATE
    DUNNOCK_ISA=${isa} DUNNOCK_ISA_HEADER="cpu/simd/${header}" DUNNOCK_KERNELS=k${name}Kernels
    HWY_COMPILE_ONLY_STATIC HWY_DISABLE_PCLMUL_AES
    # Highway distrusts g++ before 12.3 with emulated vectors; the tests check every kernel there.
    HWY_BROKEN_EMU128=0)
  if(DUNNOCK_SANITIZE)
    # Unrolled and instrumented, the kernels take minutes to compile.
    target_compile_definitions(dunnock_${isa} PRIVATE DUNNOCK_KEEP_LOOPS)
    # A fuzzer learns nothing from the comparisons in their loops, which would take most of its time.
    target_compile_options(dunnock_${isa} PRIVATE $<$<BOOL:${DUNNOCK_FUZZ}>:-fno-sanitize=fuzzer-no-link>)
  endif()
  target_compile_options(dunnock_${isa} PRIVATE -fno-strict-aliasing ${ARGN})
  target_sources(dunnock_cpu PRIVATE $<TARGET_OBJECTS:dunnock_${isa}>)
endfunction()

if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  set(avx2 -mavx2 -mfma -mf16c -mbmi -mbmi2)
  set(avx512 ${avx2} -mavx512f -mavx512vl -mavx512dq -mavx512bw -mavx512vnni)
  add_kernels(Portable portable.h)
  add_kernels(Avx2 avx2.h ${avx2})
  add_kernels(Avx512 avx512.h ${avx512} -mavx512vbmi)
  if(DUNNOCK_SANITIZE)
    # These two touch the same memory as the two above.
    target_compile_definitions(dunnock_cpu PRIVATE DUNNOCK_ONE_SET_FOR_EACH_WIDTH)
  else()
    add_kernels(AvxVnni avx2.h ${avx2} -mavxvnni)
    add_kernels(Avx512Vnni avx512.h ${avx512})
  endif()
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64|arm64")
  # Highway 1.0 inlines only into code that may use the crypto extension. No kernel does use it.
  add_kernels(Portable portable.h -march=armv8-a+crypto)
  add_kernels(Neon neon.h -march=armv8.2-a+crypto+dotprod)
else()
  add_kernels(Portable portable.h)
endif()
