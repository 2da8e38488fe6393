#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "tests/preflight/described.h"
#include "tools/run/hostlist.h"

static struct text names_in(const char *text)
{
	struct hostlist list;
	struct text names = {""};

	if (!hostlist_parse(&list, text))
		return list.error;
	for (int i = 0; i < list.count; i++)
		names = text_format("%.400s%s%s", names.s, i ? " " : "", list.names[i]);
	hostlist_free(&list);
	return names;
}

static struct text names_in_file(const char *content, size_t size)
{
	char path[] = "/tmp/railscope-hosts-XXXXXX";
	int file = mkstemp(path);

	ck_assert_int_eq(write(file, content, size), (ssize_t)size);
	close(file);

	struct text names = names_in(path);

	unlink(path);
	return names;
}

static const struct {
	const char *text, *names;
} lists[] = {
	{"gpu[08-10,12],login", "gpu08 gpu09 gpu10 gpu12 login"},
	{"r[1-2]n[1, 3]", "r1n1 r1n3 r2n1 r2n3"},
	{"n1 slots=8\nn2 slots = 8 max_slots=8\n", "n1 n2"},
	{"n1:8,n2:8", "n1 n2"},
	{"n1:8:ifhn=n1-ib\nn2:4", "n1 n2"},
	{"# the rack, n0 too\nn1 # spare\n\n  n2\n#n3\n", "n1 n2"},
	{"n2\nn2\nN2\nn1\nn1\n", "n2 n1"},
	{"n1/0*8+n2/0*8", "n1 n2"},
	{"n1/0-3,6+n2/0+n2/1", "n1 n2"},
	{"n1:ppn=8+n2:ppn=8", "n1 n2"},
	{"n1*8,n2*8", "n1 n2"},
	{"n1 8 n2 8", "n1 n2"},
	{"n1 8 all.q@n1 UNDEFINED\nn2 8 all.q@n2 0,0:0,1", "n1 n2"},
	{"root@n1; \"n2.cluster.test\"", "n1 n2.cluster.test"},
	{"10.0.0.1:8 10.0.0.[7-8] slots=2", "10.0.0.1 10.0.0.7 10.0.0.8"},
	{"FD00:0::1,[fd00::2]:8", "fd00::1 fd00::2"},
	{"\xef\xbb\xbfn1\r\nn2\r\n", "n1 n2"},
	{"n1 # a\rn2\r", "n1 n2"},
};

TEST_EACH(a_list_is_read_as_its_writer_reads_it, lists)
{
	ck_assert_str_eq(names_in(lists[_i].text).s, lists[_i].names);
	ck_assert_str_eq(names_in_file(lists[_i].text, strlen(lists[_i].text)).s, lists[_i].names);
}

static const struct {
	const char *text, *error;
} mistakes[] = {
	{"n[3-1]", "'n[3-1]' has no rising range"},
	{"n[1-3", "'n[1-3' is no host's name"},
	{"n[]", "has no rising range"},
	{"n[1-99999999]", "too many hosts"},
	{"n1,-oProxy", "'-oProxy' is no host's name"},
	{"n1,$(n2)", "'$(n2)' is no host's name"},
	{"slots=8", "'slots=8' is no host's name"},
	{"fd00::1::2", "is no host's name or address"},
	{"# nobody", "names no host"},
	{"/nonesuch/hosts", "cannot read /nonesuch/hosts: No such file"},
	{"nonesuch/hosts", "and no file"},
	{"/tmp", "Is a directory"},
};

TEST_EACH(a_mistake_in_a_list_is_named, mistakes)
{
	ASSERT_HAS(names_in(mistakes[_i].text).s, mistakes[_i].error);
}

TEST(a_mistake_in_a_file_is_named_with_its_line)
{
	ASSERT_HAS(names_in_file("n1\nn2!\n", 7).s, ":2: 'n2!' is no host's name");
	ASSERT_HAS(names_in_file("\xff\xfen\0001\0", 6).s, "save it as ASCII or UTF-8");
}

TEST(a_host_is_found_with_or_without_its_domain)
{
	struct hostlist list;

	ck_assert(hostlist_parse(&list, "n1.a.test,n1.b.test,n2,10.0.0.1"));
	ck_assert_int_eq(hostlist_find(&list, "N1.b.test"), 1);
	ck_assert_int_eq(hostlist_find(&list, "n2.a.test"), 2);
	ck_assert_int_eq(hostlist_find(&list, "n1"), 0);
	ck_assert_int_eq(hostlist_find(&list, "10"), -1);
	hostlist_free(&list);
}

static const struct {
	const char *names, *folded;
} foldings[] = {
	{"n3,n1,n2,n7", "n[1-3,7]"},	     {"n9,n10,n11", "n[9-11]"},
	{"n09,n10,n011", "n[09-10,011]"},    {"b1,a,a2,a1,a1-ib", "a,a[1-2],a1-ib,b1"},
	{"r1n2,r2n1,r1n1", "r1n[1-2],r2n1"}, {"10.0.0.2,10.0.0.1", "10.0.0.1,10.0.0.2"},
};

TEST_EACH(names_fold_into_a_slurm_list_of_the_same_hosts, foldings)
{
	struct hostlist list, again;

	ck_assert(hostlist_parse(&list, foldings[_i].names));

	char *folded = hostlist_format((const char **)list.names, (size_t)list.count);

	ck_assert_str_eq(folded, foldings[_i].folded);
	ck_assert(hostlist_parse(&again, folded));
	ck_assert_int_eq(again.count, list.count);
	for (int i = 0; i < list.count; i++)
		ck_assert_str_eq(again.names[i], list.names[i]);
	free(folded);
	hostlist_free(&list);
	hostlist_free(&again);
}
