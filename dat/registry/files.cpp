#include "dat/registry/files.hpp"

#include <dirent.h>
#include <sys/stat.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdio>
#include <cstring>
#include <memory>

#include "dat/common/status.hpp"

namespace dapple::registry {
namespace {

constexpr size_t block_size = 4096;

struct Closer {
    void operator()(FILE* file) const { std::fclose(file); }
    void operator()(DIR* directory) const { closedir(directory); }
};

}  // namespace

FileText read_file(const std::string& path, size_t limit) {
    FileText result;
    const std::unique_ptr<FILE, Closer> file(std::fopen(path.c_str(), "re"));
    struct stat status {};
    if (!file || fstat(fileno(file.get()), &status) != 0) {
        result.error = errno;
        return result;
    }
    result.regular = S_ISREG(status.st_mode);
    std::array<char, block_size> block{};
    while (result.text.size() <= limit && std::feof(file.get()) == 0 && result.error == 0) {
        const size_t count = std::fread(block.data(), 1, block.size(), file.get());
        if (std::ferror(file.get()) != 0 && errno != EINTR) result.error = errno;
        if (std::ferror(file.get()) != 0) std::clearerr(file.get());
        result.text.append(block.data(), count);
    }
    return result;
}

std::string read_attribute(const std::string& path) {
    const std::string text = read_file(path, block_size).text;
    return {text.begin(), std::ranges::find(text, '\n')};
}

std::vector<std::string> list_directory(const std::string& path) {
    std::vector<std::string> names;
    const std::unique_ptr<DIR, Closer> directory(opendir(path.c_str()));
    if (!directory) return names;
    while (const dirent* const item = readdir(directory.get())) {
        if (item->d_name[0] != '.') names.emplace_back(item->d_name);
    }
    std::sort(names.begin(), names.end(), [](const std::string& a, const std::string& b) {
        return strverscmp(a.c_str(), b.c_str()) < 0;
    });
    return names;
}

void fail_if_shortage(int number, const std::string& action) {
    if (std::find(shortages.begin(), shortages.end(), number) == shortages.end()) return;
    errno = number;
    fail_errno(action.c_str());
}

}  // namespace dapple::registry
