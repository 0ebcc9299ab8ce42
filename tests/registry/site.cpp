#include "tests/registry/site.hpp"

#include <dlfcn.h>
#include <ftw.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <climits>
#include <cstdio>
#include <cstdlib>

#include "tests/support/check.hpp"

namespace dapple::test {

Site::Site(const std::string& dat_conf) : root_("/tmp/dapple-site-XXXXXX") {
    CHECK(mkdtemp(root_.data()) != nullptr);
    write("dat.conf", dat_conf);
    setenv("DAT_OVERRIDE", path().c_str(), 1);
    for (const char* name : {"DAPL_FALLBACK", "DAT_DBG_TYPE", "DAT_DBG_DEST"}) unsetenv(name);
}

Site::~Site() {
    const auto remove = [](const char* name, const struct stat*, int, FTW*) {
        return std::remove(name);
    };
    nftw(root_.c_str(), remove, 16, FTW_DEPTH | FTW_PHYS);
}

void Site::write(const std::string& name, const std::string& text) const {
    for (size_t slash = 0; (slash = name.find('/', slash + 1)) != std::string::npos;) {
        mkdir(path(name.substr(0, slash)).c_str(), S_IRWXU);
    }
    FILE* const file = std::fopen(path(name).c_str(), "w");
    CHECK(file != nullptr);
    CHECK_EQUAL(text.size(), std::fwrite(text.data(), 1, text.size(), file));
    CHECK_EQUAL(0, std::fclose(file));
}

std::string built_file(const std::string& name) {
    std::string program(PATH_MAX, '\0');
    CHECK(readlink("/proc/self/exe", program.data(), program.size()) > 0);
    return program.substr(0, program.rfind("/tests/") + 1) + name;
}

std::string test_library() { return built_file("tests/registry/.libs/libtestprovider.so"); }

std::string entry_line(const std::string& name, const std::string& parameters,
                       const std::string& library, const std::string& middle) {
    return name + ' ' + middle + " \"" + library + "\" dapl.2.0 \"" + parameters + "\" \"\"\n";
}

DAT_RETURN try_open(const char* name, DAT_IA_HANDLE* ia, DAT_BOOLEAN thread_safe) {
    DAT_EVD_HANDLE async_evd = DAT_HANDLE_NULL;
    DAT_IA_HANDLE unwanted = DAT_HANDLE_NULL;
    const DAT_RETURN code =
        dat_ia_openv(name, 8, &async_evd, ia != nullptr ? ia : &unwanted, 2, 0, thread_safe);
    if (unwanted != DAT_HANDLE_NULL) close_abruptly(unwanted);
    return code;
}

DAT_IA_HANDLE must_open(const char* name, DAT_BOOLEAN thread_safe) {
    DAT_IA_HANDLE ia = DAT_HANDLE_NULL;
    if (try_open(name, &ia, thread_safe) != DAT_SUCCESS) fail(dapple_open_failure());
    return ia;
}

DAT_RETURN close_abruptly(DAT_IA_HANDLE ia) { return dat_ia_close(ia, DAT_CLOSE_ABRUPT_FLAG); }

std::string parameters_of(DAT_IA_HANDLE ia) {
    DAT_IA_ATTR attr{};
    CHECK_EQUAL(0, dat_ia_query(ia, nullptr, DAT_IA_FIELD_ALL, &attr, 0, nullptr));
    return attr.adapter_name;
}

ProviderCounts& provider_counts() {
    void* const library = dlopen(test_library().c_str(), RTLD_NOW);
    CHECK(library != nullptr);
    return *reinterpret_cast<ProviderCounts* (*)()>(dlsym(library, "test_provider_counts"))();
}

size_t count_lines(const std::string& text) { return std::count(text.begin(), text.end(), '\n'); }

}  // namespace dapple::test
