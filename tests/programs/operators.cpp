// Uses every operator new and delete, keeps 255 MiB, and has three requests refused. Built as a
// program, as one that replaces two operators, and as libraries for load_library.
#include <cstdint>
#include <new>

#include "check.h"

// NOLINTBEGIN(clang-analyzer-cplusplus.NewDelete*, clang-analyzer-unix.*): measured leaks

#ifdef REPLACED
// Its blocks start inside malloc's, so any other operator that missed these would crash.
__attribute__((noinline)) void *operator new(size_t size)
{
    char *block = static_cast<char *>(malloc(size + 16));
    if (!block)
        throw std::bad_alloc();
    return block + 16;
}

#pragma GCC diagnostic ignored "-Wsized-deallocation"
__attribute__((noinline)) void operator delete(void *block) noexcept
{
    free(block ? static_cast<char *>(block) - 16 : nullptr);
}
#endif

static const std::align_val_t wide{4096};
static volatile size_t too_much = size_t{1} << 50;
static void *volatile sink;
static int handler_calls;

static void *use(void *block, uintptr_t alignment = 8)
{
    CHECK(block && reinterpret_cast<uintptr_t>(block) % alignment == 0);
    return sink = block;
}

static void allocate_and_free(size_t size)
{
    operator delete(use(operator new(size)));
    operator delete[](use(operator new[](size)));
    operator delete(use(operator new(size)), size);
    operator delete[](use(operator new[](size)), size);
    operator delete(use(operator new(size, std::nothrow)), std::nothrow);
    operator delete[](use(operator new[](size, std::nothrow)), std::nothrow);
    operator delete(use(operator new(size, wide), 4096), wide);
    operator delete[](use(operator new[](size, wide), 4096), wide);
    operator delete(use(operator new(size, wide), 4096), size, wide);
    operator delete[](use(operator new[](size, wide), 4096), size, wide);
    operator delete(use(operator new(size, wide, std::nothrow), 4096), wide, std::nothrow);
    operator delete[](use(operator new[](size, wide, std::nothrow), 4096), wide, std::nothrow);
}

static bool throws(void *(*request)())
{
    try {
        sink = request();
    } catch (const std::bad_alloc &) {
        return true;
    }
    return false;
}

extern "C" int exercise()
{
    for (size_t size = 0; size <= MIB; size = size ? size * 4 : 1)
        allocate_and_free(size);

    std::set_new_handler([] {
        handler_calls++;
        std::set_new_handler(nullptr);
    });
    CHECK(throws([] { return operator new(too_much, wide); }));
    CHECK(handler_calls == 1);
    CHECK(!operator new(too_much, std::nothrow));
    CHECK(throws([] { return operator new[](too_much); }));

    use(operator new(MIB));
    use(operator new[](2 * MIB));
    use(operator new(4 * MIB, std::nothrow));
    use(operator new[](8 * MIB, std::nothrow));
    use(operator new(16 * MIB, wide));
    use(operator new[](32 * MIB, wide));
    use(operator new(64 * MIB, wide, std::nothrow));
    use(operator new[](128 * MIB, wide, std::nothrow));
    return 0;
}

// NOLINTEND(clang-analyzer-cplusplus.NewDelete*, clang-analyzer-unix.*)

int main()
{
    return exercise();
}
