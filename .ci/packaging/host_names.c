/* A static glibc would load the name services that /etc/nsswitch.conf lists, such as mDNS. Those are built
   for the machine's own glibc, and can crash ours. So we use only the two that are built in. */
#include <nss.h>

__attribute__((constructor)) static void use_built_in_name_services(void) {
    __nss_configure_lookup("hosts", "files dns");
}
