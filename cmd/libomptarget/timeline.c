// go:build linux && amd64

// Starts the file of LIBOMPTARGET_PROFILE, as profile.StartTimeline does for ferry profile. That cannot
// wait for Go: before its first directive, a program may start children or become another user.
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "shim.h"

#define PATH_VARIABLE "LIBOMPTARGET_PROFILE"
#define TICKET_VARIABLE "_FERRY_TIMELINE"
enum { LOWEST_DESCRIPTOR = 60 };  // see package descriptor

static bool has_ticket_for(const char *path) {
  const char *ticket = getenv(TICKET_VARIABLE), *colon = ticket ? strchr(ticket, ':') : NULL;
  return colon && !strcmp(colon + 1, path);
}

// Each run keeps a shared lock on the second byte, so ranks that were given one name do not erase one another.
static void empty_unless_in_use(int file) {
  static const char no_events[] = "[\n]\n";
  struct flock lock = {.l_type = F_WRLCK, .l_start = 1, .l_len = 1}, other = lock;
  bool is_in_use = fcntl(file, F_OFD_SETLK, &lock) && !fcntl(file, F_OFD_GETLK, &other);  // or there are no locks here
  if (!is_in_use && !ftruncate(file, 0)) (void)!pwrite(file, no_events, strlen(no_events), 0);
  lock.l_type = F_RDLCK;
  fcntl(file, F_OFD_SETLKW, &lock);
}

// Go reports a failure, when it tries for itself.
void ferry_start_timeline(void) {
  const char *path = secure_getenv(PATH_VARIABLE);
  struct stat status;
  if (!path || !*path || has_ticket_for(path) || (!stat(path, &status) && !S_ISREG(status.st_mode))) return;
  int opened = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0666);
  if (opened < 0) return;
  empty_unless_in_use(opened);
  int kept = fcntl(opened, F_DUPFD, LOWEST_DESCRIPTOR);
  char *absolute = realpath(path, NULL), *ticket;
  if (absolute && !fstat(opened, &status) &&
      asprintf(&ticket, "%d %lu %lu:%s", kept, status.st_dev, status.st_ino, absolute) > 0) {
    setenv(PATH_VARIABLE, absolute, true);  // a child may have another working directory
    setenv(TICKET_VARIABLE, ticket, true);
    free(ticket);
  }
  free(absolute);
  close(opened);
}
