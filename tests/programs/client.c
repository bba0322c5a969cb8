/* A client of the driver API that needs no part of CUDA to build. Each argument is a step to take. */
#include <dlfcn.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

enum { N = 64, NOT_READY = 600 };

static const char PTX[] =
    ".version 8.0\n.target sm_70\n.address_size 64\n"
    ".entry count(.param .u64 data, .param .u32 rounds) {\n"
    ".reg .pred %p; .reg .b32 %t, %n, %v; .reg .b64 %a;\n"
    "ld.param.u64 %a, [data]; ld.param.u32 %n, [rounds]; mov.u32 %t, %tid.x;\n"
    "mad.wide.u32 %a, %t, 4, %a; ld.global.u32 %v, [%a];\n"
    "again: add.u32 %v, %v, 1; sub.u32 %n, %n, 1; setp.ne.u32 %p, %n, 0; @%p bra again;\n"
    "st.global.u32 [%a], %v; ret; }\n"
    ".entry await(.param .u64 data, .param .u32 value) {\n"
    ".reg .pred %p; .reg .b32 %n, %v; .reg .b64 %a;\n"
    "ld.param.u64 %a, [data]; ld.param.u32 %n, [value];\n"
    "again: ld.volatile.global.u32 %v, [%a]; setp.ne.u32 %p, %v, %n; @%p bra again; ret; }\n";

typedef uint64_t word;
typedef int (*function)(word, word, word, word, word, word, word, word, word, word, word);
static void *driver;
static word module, data;

static int call(const char *name, const word it[11]) {
    function found;
    *(void **)&found = dlsym(driver, name);
    return found(it[0], it[1], it[2], it[3], it[4], it[5], it[6], it[7], it[8], it[9], it[10]);
}
#define CALL(name, ...) call(#name, (word[11]){__VA_ARGS__})

static int launch(const char *name, word blocks, word address, uint32_t number) {
    word kernel;
    void *arguments[] = {&address, &number};
    int status = CALL(cuModuleGetFunction, (word)&kernel, module, (word)name);
    return status ? status : CALL(cuLaunchKernel, kernel, blocks, 1, 1, N / 2, 1, 1, 0, 0, (word)arguments);
}

static int start(void) {
    word context;
    return CALL(cuInit, 0) || CALL(cuCtxCreate_v2, (word)&context) || CALL(cuModuleLoadData, (word)&module, (word)PTX) ||
           CALL(cuMemAlloc_v2, (word)&data, N * 4) || CALL(cuMemsetD32_v2, data, 1000, N);
}

/* A step is a name, perhaps with `=` and a number. Returns what the step has to print. */
static long take(const char *step) {
    const char *equals = strchr(step, '=');
    long number = equals ? strtol(equals + 1, NULL, 0) : 0;
    uint32_t value;
    int status;
#define IS(name) (strncmp(step, name, strlen(name)) == 0)
    if (IS("start")) return start();
    if (IS("count")) return launch("count", 2, data, (uint32_t)number);
    if (IS("await")) return launch("await", 2, data, (uint32_t)number);
    if (IS("offset")) return launch("count", 2, data + (word)number, 1);
    if (IS("address")) return equals ? launch("count", 2, (word)number, 1) : (long)data;
    if (IS("empty")) return launch("count", 0, data, 1);
    if (IS("sync")) return CALL(cuCtxSynchronize, 0);
    if (IS("read")) return (status = CALL(cuMemcpyDtoH_v2, (word)&value, data, 4)) ? status : (long)value;
    if (IS("rows")) {
        uint32_t rows[2] = {0};
        word copy[25] = {[4] = 2, [6] = data, [9] = N * 2, [15] = 1, [16] = (word)rows, [20] = 4, [22] = 4, 2, 1};
        return CALL(cuMemcpy3D_v2, (word)copy) ? 0 : rows[0] - rows[1];
    }
    if (IS("poll")) {
        while (CALL(cuStreamQuery, 0) == NOT_READY) number++;
        return number;
    }
    if (IS("load")) return CALL(cuModuleLoad, (word)&module, (word)(equals + 1));
    if (IS("link")) {
        word linker, image;
        return CALL(cuLinkCreate_v2, 0, 0, 0, (word)&linker) || CALL(cuLinkAddData_v2, linker, 1, (word)PTX, sizeof PTX) ||
               CALL(cuLinkComplete, linker, (word)&image) || CALL(cuModuleLoadData, (word)&module, image);
    }
    if (IS("unsupported")) return CALL(cuGraphicsMapResources, 0);
    if (IS("table")) return CALL(cuGetExportTable, 0);
    if (IS("input")) return getchar();
    if (IS("pid")) return getpid();
    if (IS("flush")) return fflush(stdout);
    if (IS("signal")) return raise((int)number);
    if (IS("fork")) return fork() ? (wait(&status), exit(WEXITSTATUS(status)), 0) : 0;
    exit((int)number);
}

int main(int count, char **steps) {
    driver = dlopen("libcuda.so.1", RTLD_NOW);
    if (!driver) return 99;
    for (int i = 1; i < count; i++) printf("%ld\n", take(steps[i]));
    return 0;
}
