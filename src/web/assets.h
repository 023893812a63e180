/* The other files of this folder, as text. */
#pragma once

extern const char asset_theme_css[], asset_flame_css[], asset_report_css[], asset_report_html[];
extern const char asset_elements_js[], asset_flame_js[], asset_svg_js[];
extern const char asset_charts_js[], asset_waitfor_js[], asset_table_js[];
extern const char asset_places_js[], asset_owners_js[], asset_address_js[];
extern const char asset_detail_js[], asset_spikes_js[], asset_holds_js[], asset_report_js[];
