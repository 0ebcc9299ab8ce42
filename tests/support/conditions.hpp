// The conditions that a DAPPLE_IA_TEST may name. Each opens ia_name() and asks the IA itself, so a
// new IA needs no entry anywhere. A condition that only one file needs is defined in that file.
#pragma once

namespace dapple::test {

// The transport.
bool on_soft();
bool on_verbs();
bool on_soft_roce();

// The link that a connection between two opens of the IA uses.
bool on_shm();
bool on_tcp();

// On an iWARP device a Send needs its receive to be posted first, and a completion says only that
// the data has left.
bool not_on_iwarp_device();

bool has_immediate_data();
bool has_atomics();
bool has_datagrams();
// A ucm IA's address names a queue pair instead, and needs 28 bytes.
bool has_ip_address();
// Memory windows (RMRs) whose scope is a protection zone, or one endpoint.
bool has_pz_windows();
bool has_ep_windows();

}  // namespace dapple::test
