# The library's pages. Those of the tools and providers are listed beside their code.
dist_man_MANS += \
	man/man7/dapple-soft.7 \
	man/man7/dapple.7 \
	man/man3/dapple_abandon.3 \
	man/man3/dapple_allocate.3 \
	man/man3/dapple_counter.3 \
	man/man3/dapple_set_log_callback.3 \
	man/man3/dat_cno_create.3 \
	man/man3/dat_cr_accept.3 \
	man/man3/dat_csp_create.3 \
	man/man3/dat_ep_connect.3 \
	man/man3/dat_ep_create.3 \
	man/man3/dat_ep_disconnect.3 \
	man/man3/dat_ep_post_rdma_write.3 \
	man/man3/dat_ep_post_send.3 \
	man/man3/dat_evd_create.3 \
	man/man3/dat_evd_wait.3 \
	man/man3/dat_extension_op.3 \
	man/man3/dat_get_handle_type.3 \
	man/man3/dat_ia_open.3 \
	man/man3/dat_ia_query.3 \
	man/man3/dat_ib_post_fetch_and_add.3 \
	man/man3/dat_ib_post_rdma_write_immed.3 \
	man/man3/dat_ib_post_send_ud.3 \
	man/man3/dat_ib_query_counters.3 \
	man/man3/dat_lmr_create.3 \
	man/man3/dat_psp_create.3 \
	man/man3/dat_pz_create.3 \
	man/man3/dat_registry_add_provider.3 \
	man/man3/dat_registry_list_providers.3 \
	man/man3/dat_rmr_create.3 \
	man/man3/dat_rsp_create.3 \
	man/man3/dat_srq_create.3 \
	man/man3/dat_srq_set_lw.3 \
	man/man3/dat_strerror.3

# Related calls share a page. This prints "PAGE NAME" for each further name in a NAME section.
list_man_links = awk '/^\.Sh/ { naming = $$2 == "NAME" } \
	naming && /^\.Nm/ { page = FILENAME; sub(/.*\//, "", page); \
		if (page != $$2 ".3") print page, $$2 ".3" }' $(srcdir)/man/man3/*.3

install-data-local:
	$(MKDIR_P) '$(DESTDIR)$(mandir)/man3'
	$(list_man_links) | while read -r page name; do \
		ln -sf "$$page" '$(DESTDIR)$(mandir)/man3/'"$$name" || exit; done
uninstall-local:
	$(list_man_links) | while read -r page name; do rm -f '$(DESTDIR)$(mandir)/man3/'"$$name"; done
