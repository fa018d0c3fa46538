// Preloaded into a server, this makes each of its syncs take DELAY_MS longer.
#include <sys/syscall.h>
#include <unistd.h>

static int after_delay(long call, int file) {
    usleep(DELAY_MS * 1000);
    return (int)syscall(call, file);
}

int fsync(int file) { return after_delay(SYS_fsync, file); }

int fdatasync(int file) { return after_delay(SYS_fdatasync, file); }
